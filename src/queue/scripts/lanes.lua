-- A lane holds one target's jobs of one priority, kind, owner and group, scored by start time in microseconds.
-- Two indexes for each target and priority keep every script's cost the same however many lanes there are:
-- `queued` has all those jobs together, and `rotation` has the lanes, by when they were served or will be ready.

-- While both priorities have jobs ready, one claim in this many goes to a background job.
local LOW_SHARE = 10
local PRIORITIES = { 'high', 'low' }
-- Jobs admitted together are numbered a microsecond apart, and are all ready at once.
local readyUs = nowUs + 500

local function laneKey(target, lane) return prefix .. 'lane:' .. target .. ':' .. lane end
local function queuedKey(target, priority) return prefix .. 'queued:' .. target .. ':' .. priority end
local function rotationKey(target, priority) return prefix .. 'rotation:' .. target .. ':' .. priority end
local function hangUpsKey(target, lane) return prefix .. 'hangups:' .. target .. ':' .. lane end
local function priorityOf(lane) return string.match(lane, '^%a+') end

local function laneOf(job)
  return job.priority .. (job.pollable and ':poll:' or ':sync:') .. job.owner .. (job.group and '|' .. job.group or '')
end

local function firstScore(key)
  return tonumber(redis.call('ZRANGE', key, 0, 0, 'WITHSCORES')[2])
end

local function enterLanes(jobs)
  local groups = {}
  for _, job in ipairs(jobs) do
    local key = laneKey(job.target, laneOf(job))
    local group = groups[key] or { first = job, entries = {} }
    local entries = group.entries
    groups[key], entries[#entries + 1], entries[#entries + 2] = group, job.score, job.id
    if job.score < group.first.score then group.first = job end
  end
  for key, group in pairs(groups) do
    local job = group.first
    callOver('ZADD', key, group.entries)
    callOver('ZADD', queuedKey(job.target, job.priority), group.entries)
    if redis.call('ZADD', rotationKey(job.target, job.priority), 'LT', math.max(nowUs, job.score), laneOf(job)) == 1 then
      redis.call('SADD', prefix .. 'targets', job.target)
    end
  end
end

local function leaveLane(target, lane, ids)
  local key, priority = laneKey(target, lane), priorityOf(lane)
  callOver('ZREM', key, ids)
  callOver('ZREM', queuedKey(target, priority), ids)
  local startUs = firstScore(key)
  if not startUs then
    redis.call('ZREM', rotationKey(target, priority), lane)
  elseif startUs > readyUs then
    redis.call('ZADD', rotationKey(target, priority), startUs, lane)
  end
end

-- Up to `count` of the lanes that have jobs ready, longest unserved first.
local function readyLanes(target, priority, count)
  return redis.call('ZRANGEBYSCORE', rotationKey(target, priority), '-inf', readyUs, 'LIMIT', 0, count)
end

local function readyIn(key)
  return redis.call('ZCOUNT', key, '-inf', readyUs)
end

local function queuedIn(target)
  return redis.call('ZCARD', queuedKey(target, 'high')) + redis.call('ZCARD', queuedKey(target, 'low'))
end

local function isPaused(target)
  return redis.call('HEXISTS', prefix .. 'paused', withoutVersion(target)) == 1
end

-- `high` and `low` are the ready jobs of each priority. A paused target has none.
local function backlogOf(target)
  local backlog = { queued = 0 }
  for _, priority in ipairs(PRIORITIES) do
    local key = queuedKey(target, priority)
    local size = redis.call('ZCARD', key)
    local ready = size > 0 and readyIn(key) or 0
    if ready < size then
      local start = redis.call('ZRANGE', key, ready, ready, 'WITHSCORES')[2]
      backlog.nextStartMs = math.min(backlog.nextStartMs or math.huge, math.ceil((start - nowUs) / 1000))
    end
    backlog.queued, backlog[priority] = backlog.queued + size, ready
  end
  if backlog.high + backlog.low > 0 and isPaused(target) then backlog.high, backlog.low = 0, 0 end
  backlog.ready = backlog.high + backlog.low
  return backlog
end

-- How long the oldest ready job has waited.
local function oldestMsIn(target)
  local oldestUs = nowUs
  for _, priority in ipairs(PRIORITIES) do oldestUs = math.min(oldestUs, firstScore(queuedKey(target, priority)) or nowUs) end
  return math.floor((nowUs - oldestUs) / 1000)
end
