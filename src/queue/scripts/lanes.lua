-- A lane holds one target's jobs of one priority, kind and owner, scored by start time in microseconds.

-- While both priorities have jobs ready, one claim in this many goes to a background job.
local LOW_SHARE = 10
-- Jobs admitted together are numbered a microsecond apart, and are all ready at once.
local readyUs = nowUs + 500

local function lanesKey(target) return prefix .. 'lanes:' .. target end
local function laneKey(target, lane) return prefix .. 'lane:' .. target .. ':' .. lane end
local function hangUpsKey(target, lane) return prefix .. 'hangups:' .. target .. ':' .. lane end
local function paceKey(target) return prefix .. 'pace:' .. target end
local function priorityOf(lane) return string.match(lane, '^%a+') end

local function laneOf(job)
  return job.priority .. (job.pollable and ':poll:' or ':sync:') .. job.owner
end

local function enterLanes(jobs)
  local entries, firsts = {}, {}
  for _, job in ipairs(jobs) do
    local key = laneKey(job.target, laneOf(job))
    firsts[key] = firsts[key] or job
    append(entries, key, job.score)
    append(entries, key, job.id)
  end
  for key, job in pairs(firsts) do
    callOver('ZADD', key, entries[key])
    if redis.call('ZADD', lanesKey(job.target), 'NX', nowUs, laneOf(job)) == 1 then
      redis.call('SADD', prefix .. 'targets', job.target)
    end
  end
end

local function leaveLane(target, lane, ids)
  local key = laneKey(target, lane)
  redis.call('ZREM', key, unpack(ids))
  if redis.call('EXISTS', key) == 0 then redis.call('ZREM', lanesKey(target), lane) end
end

-- The target's lanes, longest unserved first, with their totals.
local function backlogOf(target)
  local backlog = { lanes = {}, queued = 0, ready = 0, high = 0, oldestMs = 0 }
  for i, name in ipairs(redis.call('ZRANGE', lanesKey(target), 0, -1)) do
    local key = laneKey(target, name)
    local lane = { name = name, priority = priorityOf(name), size = redis.call('ZCARD', key) }
    lane.ready = redis.call('ZCOUNT', key, '-inf', readyUs)
    if lane.ready > 0 then
      local first = redis.call('ZRANGE', key, 0, 0, 'WITHSCORES')[2]
      backlog.oldestMs = math.max(backlog.oldestMs, math.floor((nowUs - first) / 1000))
    end
    if lane.ready < lane.size then
      local start = redis.call('ZRANGE', key, lane.ready, lane.ready, 'WITHSCORES')[2]
      backlog.nextStartMs = math.min(backlog.nextStartMs or math.huge, math.ceil((start - nowUs) / 1000))
    end
    backlog.lanes[i] = lane
    backlog.queued = backlog.queued + lane.size
    backlog.ready = backlog.ready + lane.ready
    if lane.priority == 'high' then backlog.high = backlog.high + lane.ready end
  end
  return backlog
end

-- One worker's time per job while busy, and a result's bytes per row. Nil until measured.
local function paceOf(target)
  local busyMs, jobs, rowBytes = unpack(redis.call('HMGET', paceKey(target), 'busyMs', 'jobs', 'rowBytes'))
  return { jobMs = jobs and busyMs / jobs or nil, rowBytes = tonumber(rowBytes) }
end
