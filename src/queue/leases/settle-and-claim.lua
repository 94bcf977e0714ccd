-- A lease's one round trip: settles finished jobs, then claims more or ends the lease. Follows claim.lua.
-- Request: { target, token, lockKey, first?, outcomes, busyMs, want, wantBytes, busy, leave? }, then the outputs.
-- Result: { lost } if the lease is gone, and nothing changed. Otherwise { claimed: [{ job, payload }], parked, nextStartMs? }.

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

-- Leaves idle slices their part, so that one slice's look-ahead does not starve them.
local function fairShare(backlog)
  if not isWorthSharing(target, backlog.ready) then return backlog.ready end
  local idle = redis.call('ZCOUNT', parkedKey(target), '-inf', 0)
  if not request.busy and hasOutsiders(target) then idle = idle + 1 end
  if idle == 0 then return backlog.ready end
  return request.busy and 0 or math.ceil(backlog.ready / (idle + 1))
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
if total > 0 then left = left - claim(backlog, total) end
if left > 0 then wakeWorkerFor(target, left) end
local parked = claimedRows < request.want and (left == 0 or total == 0)
if parked then
  local idle = not request.busy and #claimed == 0
  redis.call('ZADD', parkedKey(target), idle and -nowUs or nowUs, token)
end
return respond({ claimed = claimed, parked = parked, nextStartMs = backlog.nextStartMs })
