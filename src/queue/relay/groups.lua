-- A key's calls to an upstream have a lane for each group: see `groupOf` in core/relay/pool.ts. Opens admit.lua.

-- Lanes take turns, so a key must not gain turns without bound by inventing models.
local GROUPS_MAX, OTHER_GROUPS = 8, '|*'
local GROUPS_KEEP_MS = 86400000
-- Lanes that this script has given a job, and has not yet written.
local opened = {}

local function boundGroup(job)
  local wanted = job.group
  job.group = nil
  local key = prefix .. 'groups:' .. job.target .. ':' .. laneOf(job)
  local function laneKeyOf(group)
    job.group = group
    return laneKey(job.target, laneOf(job))
  end
  local function makeRoom()
    if redis.call('SCARD', key) < GROUPS_MAX then return true end
    for _, group in ipairs(redis.call('SMEMBERS', key)) do
      local lane = laneKeyOf(group)
      if not opened[lane] and redis.call('EXISTS', lane) == 0 then return redis.call('SREM', key, group) end
    end
  end
  if redis.call('SISMEMBER', key, wanted) == 0 then
    if not makeRoom() then return laneKeyOf(OTHER_GROUPS) end
    redis.call('SADD', key, wanted)
    redis.call('PEXPIRE', key, GROUPS_KEEP_MS)
  end
  opened[laneKeyOf(wanted)] = true
end

