-- One short step from format 1 to format 2, which indexes each target's lanes, and each key's predictions:
-- see scripts/lanes.lua and scripts/index.lua.
-- The first step shuts out older programs, and no other script runs before the last, so nothing moves meanwhile.
-- Any process may take the next step. Result: true once none is left.

local STEP_JOBS = 2000
-- What opening a lane, or listing one prediction, costs in jobs.
local LANE_JOBS, PREDICTION_JOBS = 5, 8
local targetsLeftKey = migrationKey .. ':targets'
local ownersLeftKey = migrationKey .. ':owners'

-- Moves predictions from their keys' lists into the indexes. True once none is left.
local function listPredictions(budget)
  while budget > 0 do
    local owner = redis.call('LINDEX', ownersLeftKey, 0)
    if not owner then return true end
    local flat = redis.call('ZPOPMIN', prefix .. 'list:' .. owner, math.ceil(budget / PREDICTION_JOBS))
    for i = 1, #flat, 2 do
      local job = loadJob(flat[i])
      if job then
        index.add(job, tonumber(flat[i + 1]))
        if isFinal(job) then index.addEnd(job) end
        saveJob(job)
      end
    end
    if #flat == 0 then redis.call('LPOP', ownersLeftKey) end
    budget = budget - 1 - #flat / 2 * PREDICTION_JOBS
  end
  return false
end

proceedIfFull()
if tonumber(redis.call('GET', KEYS[1])) == 1 then
  redis.call('MSET', KEYS[1], FORMAT, migrationKey, 0)
  callOver('RPUSH', targetsLeftKey, redis.call('SMEMBERS', prefix .. 'targets'))
  callOver('RPUSH', ownersLeftKey, redis.call('HKEYS', bytesKey))
end
-- How many jobs of the first lane of the first target are done.
local done = tonumber(redis.call('GET', migrationKey))
if not done then return respond(true) end

local budget = STEP_JOBS
while budget > 0 do
  local target = redis.call('LINDEX', targetsLeftKey, 0)
  if not target then
    if not listPredictions(budget) then break end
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
