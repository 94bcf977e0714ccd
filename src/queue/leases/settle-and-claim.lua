-- A lease's one round trip: settles finished jobs, then claims more or ends the lease.
-- Request: { target, token, lockKey, first?, outcomes, busyMs, want, wantBytes, busy, leave? }, then the outputs.
-- Result: { lost } if the lease is gone, and nothing changed. Otherwise { claimed: [{ job, payload }], parked, nextStartMs? }.

local target, token = request.target, request.token
-- The pace forgets with about this many milliseconds of work.
local PACE_MEMORY_MS = 5000

local function recordPace(jobs, rows, bytes)
  local key = paceKey(target)
  local busyMs, done, rowBytes = unpack(redis.call('HMGET', key, 'busyMs', 'jobs', 'rowBytes'))
  local kept = math.max(0.5, 1 - request.busyMs / PACE_MEMORY_MS)
  redis.call('HSET', key, 'busyMs', (busyMs or 0) * kept + request.busyMs, 'jobs', (done or 0) * kept + jobs,
    'rowBytes', rowBytes and 0.9 * rowBytes + 0.1 * bytes / rows or bytes / rows)
end

local function settle()
  local jobs, rows, bytes = 0, 0, 0
  local ids = {}
  for i, outcome in ipairs(request.outcomes) do ids[i] = outcome.id end
  prefetch(jobKey, ids)
  callOver('SREM', claimedKey(token), ids)
  for _, outcome in ipairs(request.outcomes) do
    -- A job that was canceled or expired meanwhile is no longer this lease's, so its first end stands.
    local job = loadJob(outcome.id)
    job = job and job.turn == token and job
    local output = outcome.output and argument(outcome.output)
    if job and isOverdue(job) then
      expire(job)
    elseif job and outcome.state == 'queued' then
      job.note = outcome.note or job.note
      if outcome.delayMs then job.score = nowUs + outcome.delayMs * 1000 end
      requeue(job)
    elseif job then
      finish(job, outcome.state, outcome.report, output)
      if output then jobs, rows, bytes = jobs + 1, rows + job.rows, bytes + #output end
    end
  end
  if jobs > 0 then recordPace(jobs, rows, bytes) end
end

-- Deals `total` picks round the lanes of one priority.
local function deal(lanes, priority, total)
  local dealt = 0
  while dealt < total do
    for _, lane in ipairs(lanes) do
      if dealt < total and lane.priority == priority and (lane.picks or 0) < lane.ready then
        dealt = dealt + 1
        lane.picks, lane.lastPick = (lane.picks or 0) + 1, dealt
      end
    end
  end
end

local function allot(backlog, total)
  local low = backlog.ready - backlog.high
  local lowPicks = math.max(0, total - backlog.high)
  if low > 0 and backlog.high > 0 then
    local picks = redis.call('HINCRBY', paceKey(target), 'picks', total)
    local share = math.floor(picks / LOW_SHARE) - math.floor((picks - total) / LOW_SHARE)
    lowPicks = math.min(low, math.max(lowPicks, share))
  end
  deal(backlog.lanes, 'high', total - lowPicks)
  deal(backlog.lanes, 'low', lowPicks)
end

-- Leaves idle slices their part, so that one slice's look-ahead does not starve them.
local function fairShare(backlog)
  if not isWorthSharing(target, backlog.ready) then return backlog.ready end
  local idle = redis.call('ZCOUNT', parkedKey(target), '-inf', 0)
  if not request.busy and hasOutsiders(target) then idle = idle + 1 end
  if idle == 0 then return backlog.ready end
  return request.busy and 0 or math.ceil(backlog.ready / (idle + 1))
end

local claimed, claimedRows, claimedBytes = {}, 0, 0

local function claimFrom(lane)
  local key = laneKey(target, lane.name)
  -- While callers are hanging up, the oldest is about to as well; the newest can still be answered.
  local ids = redis.call('EXISTS', hangUpsKey(target, lane.name)) == 1
      and redis.call('ZREVRANGEBYSCORE', key, readyUs, '-inf', 'LIMIT', 0, lane.picks)
    or redis.call('ZRANGE', key, 0, lane.picks - 1)
  local taken, held = {}, {}
  prefetch(jobKey, ids)
  for _, id in ipairs(ids) do
    if claimedRows >= request.want or claimedBytes >= request.wantBytes then break end
    taken[#taken + 1] = id
    local job = loadJob(id)
    local payload = job and get(inputKey(id))
    if job and isOverdue(job) then
      expire(job)
    elseif payload then
      job.state, job.turn, job.startedAt = 'running', token, now
      saveJob(job)
      held[#held + 1] = id
      claimed[#claimed + 1] = { job = job, payload = attach(payload) }
      claimedRows, claimedBytes = claimedRows + job.rows, claimedBytes + #payload
    elseif job then
      fail(job, 'internal_error', 'Redis lost the input. Its maxmemory-policy must be noeviction.')
    end
  end
  callOver('SADD', claimedKey(token), held)
  if #taken > 0 then
    redis.call('ZADD', lanesKey(target), nowUs + lane.lastPick, lane.name)
    leaveLane(target, lane.name, taken)
  end
  return #taken
end

if not holdsLock(request.lockKey, token) then return respond({ lost = true }) end
-- Also the first write, which lets the script go on in a full Redis.
redis.call('ZREM', parkedKey(target), token)
if request.first then
  redis.call('HSET', leasesKey(target), token, request.lockKey)
  redis.call('SADD', prefix .. 'targets', target)
  redis.call('DEL', callingKey(target))
  reap(target)
end
settle()
if request.leave then endLease(target, token, false) end

local backlog = backlogOf(target)
local left = backlog.ready
local total = left > 0 and math.min(request.want, fairShare(backlog)) or 0
if total > 0 then
  allot(backlog, total)
  -- Jobs of many rows could fill every claim before it reached a background job's pick.
  local isContested = backlog.high > 0 and backlog.high < backlog.ready
  local isLowFirst = isContested and redis.call('HINCRBY', paceKey(target), 'contests', 1) % LOW_SHARE == 0
  for _, priority in ipairs(isLowFirst and { 'low', 'high' } or { 'high', 'low' }) do
    for _, lane in ipairs(backlog.lanes) do
      if lane.picks and lane.priority == priority then left = left - claimFrom(lane) end
    end
  end
end
if left > 0 then wakeWorkerFor(target, left) end
local parked = claimedRows < request.want and (left == 0 or total == 0)
if parked then
  local idle = not request.busy and #claimed == 0
  redis.call('ZADD', parkedKey(target), idle and -nowUs or nowUs, token)
end
return respond({ claimed = claimed, parked = parked, nextStartMs = backlog.nextStartMs })
