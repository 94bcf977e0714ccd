-- A Node gateway says that it is alive, and learns of the reloads that it has yet to apply.
-- Request: { id, presenceMs, sinceUs?, ageMs }. Until it has a `sinceUs`, whatever was asked in its lifetime counts.
-- Result: { reloads, sinceUs }: their ids, and what to send next time.

local gatewaysKey = prefix .. 'gateways'

proceedIfFull()
redis.call('ZADD', gatewaysKey, now + request.presenceMs, request.id)
redis.call('ZREMRANGEBYSCORE', gatewaysKey, '-inf', now)
local sinceUs = request.sinceUs or string.format('%d', nowUs - request.ageMs * 1000)
local reloads = redis.call('ZRANGEBYSCORE', prefix .. 'reloads', '(' .. sinceUs, '+inf')
return respond({ reloads = reloads, sinceUs = string.format('%d', nowUs) })
