-- One short step from format 1 to format 2, which indexes each target's lanes: see scripts/lanes.lua.
-- The first step shuts out older programs, and no other script runs before the last, so nothing moves meanwhile.
-- Any process may take the next step. Result: true once none is left.

local STEP_JOBS = 2000
-- What opening a lane costs, in jobs.
local LANE_JOBS = 5
local targetsLeftKey = migrationKey .. ':targets'

proceedIfFull()
if tonumber(redis.call('GET', KEYS[1])) == 1 then
  redis.call('MSET', KEYS[1], FORMAT, migrationKey, 0)
  callOver('RPUSH', targetsLeftKey, redis.call('SMEMBERS', prefix .. 'targets'))
end
-- How many jobs of the first lane of the first target are done.
local done = tonumber(redis.call('GET', migrationKey))
if not done then return respond(true) end

local budget = STEP_JOBS
while budget > 0 do
  local target = redis.call('LINDEX', targetsLeftKey, 0)
  if not target then
    redis.call('DEL', migrationKey)
    return respond(true)
  end
  local oldLanesKey = prefix .. 'lanes:' .. target
  local lane, servedUs = unpack(redis.call('ZRANGE', oldLanesKey, 0, 0, 'WITHSCORES'))
  if lane then
    local key, priority = laneKey(target, lane), priorityOf(lane)
    local entries = redis.call('ZRANGE', key, done, done + budget - 1, 'WITHSCORES')
    for i = 1, #entries, 2 do entries[i], entries[i + 1] = entries[i + 1], entries[i] end
    callOver('ZADD', queuedKey(target, priority), entries)
    done, budget = done + #entries / 2, budget - #entries / 2
    if budget > 0 then
      local startUs = firstScore(key)
      if startUs then redis.call('ZADD', rotationKey(target, priority), startUs > readyUs and startUs or servedUs, lane) end
      redis.call('ZREM', oldLanesKey, lane)
      done = 0
    end
  else
    redis.call('LPOP', targetsLeftKey)
  end
  budget = budget - LANE_JOBS
end
redis.call('SET', migrationKey, done)
return respond(false)
