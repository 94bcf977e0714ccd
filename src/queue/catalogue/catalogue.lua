-- Result: { models, versions, upstreams, hosts }, each a list of JSON texts, and { paused }. Only live hosts are listed.

local hosts = {}
for _, host in ipairs(redis.call('ZRANGEBYSCORE', prefix .. 'hosts:lapse', '(' .. now, '+inf')) do
  hosts[#hosts + 1] = redis.call('HGET', prefix .. 'hosts', host) or nil
end
return respond({
  models = redis.call('HVALS', prefix .. 'models'),
  versions = redis.call('HVALS', prefix .. 'versions'),
  upstreams = redis.call('HVALS', prefix .. 'upstreams'),
  hosts = hosts,
  paused = hashOf(prefix .. 'paused'),
})
