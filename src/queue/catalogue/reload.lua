-- The outcome of one reload on each host.
-- Request: { id, outcomes }, JSON texts by host, which may be none. Result: all that it has, or false.

local KEEP_MS = 86400000
local key = prefix .. 'reload:' .. request.id

proceedIfFull()
for host, outcome in pairs(request.outcomes) do
  redis.call('HSET', key, host, outcome)
  redis.call('PEXPIRE', key, KEEP_MS)
end
return respond(redis.call('EXISTS', key) == 1 and hashOf(key))
