-- Stores one host's report, which lapses, and its catalogue entries, which last.
-- Request: { host, report?, presenceMs, publisher, models?, upstreams? }; entries are JSON texts by name.
-- With no report, the host is withdrawn. An entry is removed once its last publisher has dropped it.

local hostsKey, lapsesKey = prefix .. 'hosts', prefix .. 'hosts:lapse'

local function publish(kind, entries)
  local key, publishersKey = prefix .. kind .. 's', prefix .. kind .. 's:publishers'
  for name, entry in pairs(entries) do
    if redis.call('HGET', key, name) ~= entry then redis.call('HSET', key, name, entry) end
    if redis.call('HGET', publishersKey, name) ~= request.publisher then
      redis.call('HSET', publishersKey, name, request.publisher)
      redis.call('ZREM', prefix .. 'removed', kind .. '.' .. name)
    end
  end
  for name, publisher in pairs(hashOf(publishersKey)) do
    if publisher == request.publisher and not entries[name] then
      redis.call('HDEL', key, name)
      redis.call('HDEL', publishersKey, name)
      redis.call('ZADD', prefix .. 'removed', now, kind .. '.' .. name)
    end
  end
end

proceedIfFull()
redis.call('ZADD', lapsesKey, request.report and now + request.presenceMs or 0, request.host)
if request.report then
  redis.call('HSET', hostsKey, request.host, request.report)
  publish('model', request.models)
  publish('upstream', request.upstreams)
end
for _, host in ipairs(redis.call('ZRANGEBYSCORE', lapsesKey, '-inf', now)) do
  redis.call('ZREM', lapsesKey, host)
  redis.call('HDEL', hostsKey, host)
end
return respond(true)
