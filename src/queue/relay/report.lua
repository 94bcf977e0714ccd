-- Closes a permit: frees its place, corrects its cost, and learns from what the upstream said.
-- Request: { plan, token } and permits.ts's `PermitReport`, then a reply to keep, if any. Result: its `Verdict`.

local plan, permit, sign = request.plan, request.permit, request.sign
local PAUSE_FIRST_MS, PAUSE_MAX_MS = 100, 30000

proceedIfFull()
local scopes
for _, each in ipairs(plan.endpoints) do
  if each.name == permit.endpoint then scopes = scopesOf(plan, each, permit.bucket) end
end
local upstream, endpoint, bucket = unpack(scopes)
local record = bucket.record
local verdict, endsHold = {}, false

-- A call that was never written gives back its place in everything that was learnt, too.
local function undoSend()
  correct(record.recent, LAST_SECOND, 1, 0, permit.at)
  for unit, quota in pairs(record.quotas) do
    if quota.at < permit.at then quota.left = quota.left + request.reserved[unit] end
  end
  local rate = rateOf(bucket)
  if rate then record.nextAt = record.nextAt - 1000 / rate end
  local unanswered = endpoint.record.unanswered
  if unanswered then unanswered.sent = math.max(0, unanswered.sent - 1) end
  for _, scope in ipairs(permit.isProbe and { endpoint, bucket } or {}) do
    local outage = outageFor(scope, permit)
    if outage then outage.triedAt, outage.probes = 0, math.max(0, outage.probes - 1) end
  end
end

-- The upstream had not yet seen the calls that were granted after this one.
local function adoptQuota(quota)
  local known = record.quotas[quota.unit]
  if known and known.at > permit.at then return end
  local since = math.max(0, (record.spent[quota.unit] or 0) - permit.spent[quota.unit])
  record.quotas[quota.unit] = {
    left = quota.remaining - since, at = permit.at, resetAt = nowMs + quota.resetMs, refillPerMs = quota.refillPerMs,
  }
end

local function learnPace()
  local isCurrent, pauseMs = permit.epoch == record.epoch, request.pauseMs
  if sign == 'refused' and isCurrent then
    slowDown(bucket)
    -- A Retry-After of zero must not become a tight loop.
    if not pauseMs or pauseMs == 0 then pauseMs = backoff(record.refusals, PAUSE_FIRST_MS, PAUSE_MAX_MS) end
  elseif sign ~= 'failed' and isCurrent then
    speedUp(bucket)
  end
  if pauseMs then record.pausedUntil = math.max(record.pausedUntil, nowMs + pauseMs) end
end

-- The endpoint comes last, so that its news replaces the bucket's.
local function learnHealth()
  endsHold = sign ~= 'failed' and recordSoundReply(endpoint)
  for _, scope in ipairs({ bucket, endpoint }) do
    local model = scope.isBucket and permit.bucket or nil
    if sign == 'failed' then
      if recordFailure(scope, permit, request.fault) then verdict.change = { to = 'down', model = model } end
      verdict.isDown = verdict.isDown or isDown(outageOf(scope))
    else
      local ended = recordReply(scope, permit, sign == 'answered')
      endsHold = endsHold or ended ~= nil
      if isDown(ended) then verdict.change = { to = 'up', model = model, afterMs = now - ended.since } end
    end
  end
end

local function updateJob(job, reply)
  if not request.wasSent then job.isSent, job.unrepeatable = nil, nil end
  if reply then
    redis.call('SET', outputKey(job.id), reply)
    charge(job, job.bytes + #reply - (job.outputBytes or 0))
    job.outputBytes = #reply
  end
  saveJob(job)
end

for _, scope in ipairs(scopes) do
  scope.isChanged = true
  if not scope.isBucket and redis.call('HGET', flightsKey(scope), request.id) == request.token then
    redis.call('HDEL', flightsKey(scope), request.id)
  end
  for _, limit in ipairs(scope.limits) do
    correct(meterOf(scope, limit), limit, request.reserved[limit.unit], request.used[limit.unit], permit.at)
  end
end
if not request.wasSent then undoSend() end
for _, quota in ipairs(request.quotas) do adoptQuota(quota) end
if sign then
  learnPace()
  learnHealth()
end
bucket.isChanged = renewBuckets(plan, permit.bucket, sign ~= 'declined', record.pausedUntil)
local job = loadJob(request.id)
if job and job.turn == request.token then updateJob(job, argument(0)) end

-- Those behind another waiter hear from that one. A change of health may give any of them another endpoint.
local freesRoom = upstream.concurrency or endpoint.concurrency or #request.quotas > 0 or not request.wasSent
  or request.used.tokens < request.reserved.tokens or bucket.isUnlimited
wakeWaiters(upstream.record.waiters, function(waiter)
  return endsHold or verdict.change or (freesRoom and not waiter.behind)
end)
return respond(verdict)
