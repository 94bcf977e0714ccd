-- The live Node gateways. With `reload`, each is also asked to read its keys again, under that reload's id.
-- Request: { reload? }. Result: their ids.

-- One is enough to bring a gateway up to date. The rest let it report to each that it missed.
local RELOADS_KEPT = 100

if request.reload then
  proceedIfFull()
  redis.call('ZADD', prefix .. 'reloads', nowUs, request.reload)
  redis.call('ZREMRANGEBYRANK', prefix .. 'reloads', 0, -RELOADS_KEPT - 1)
  redis.call('PUBLISH', prefix .. 'gateways', '')
end
return respond(redis.call('ZRANGEBYSCORE', prefix .. 'gateways', now, '+inf'))
