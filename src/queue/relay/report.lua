-- Closes a permit: frees its place, corrects its cost, and learns from what the upstream said.
-- Request: { target, token, limits, id, permit, reserved, used, sign?, pauseMs?, quotas }, then a reply to keep, if any.

local target, permit, limits = request.target, request.permit, request.limits
local wasSent = request.sign ~= nil or request.used.requests > 0
local PAUSE_FIRST_MS, PAUSE_MAX_MS = 100, 30000

proceedIfFull()
local upstream = loadUpstream(target)

local function correctCost()
  for _, limit in ipairs(limits) do
    local excess = request.used[limit.unit] - request.reserved[limit.unit]
    if excess > 0 then spend(meterOf(upstream, limit), limit, excess, 0) end
    if excess < 0 then refund(meterOf(upstream, limit), limit, -excess, permit.at) end
  end
end

-- A call that was never written gives back its place in everything that was learnt, too.
local function undoSend()
  refund(upstream.recent, LAST_SECOND, 1, permit.at)
  for unit, quota in pairs(upstream.quotas) do
    if quota.at < permit.at then quota.left = quota.left + request.reserved[unit] end
  end
  local rate = rateOf(upstream, limits)
  if rate then upstream.nextAt = upstream.nextAt - 1000 / rate end
  upstream.probeAt, upstream.probes = 0, math.max(0, upstream.probes - 1)
end

-- The upstream had not yet seen the calls that were granted after this one.
local function adoptQuota(quota)
  local known = upstream.quotas[quota.unit]
  if known and known.at > permit.at then return end
  local since = math.max(0, (upstream.spent[quota.unit] or 0) - permit.spent[quota.unit])
  upstream.quotas[quota.unit] = {
    left = quota.remaining - since, at = permit.at, resetAt = nowMs + quota.resetMs, refillPerMs = quota.refillPerMs,
  }
end

local function learn(sign)
  local isCurrent, pauseMs = permit.epoch == upstream.epoch, request.pauseMs
  if sign == 'failed' then
    upstream.failures = upstream.failures + 1
  else
    upstream.failures, upstream.probes = 0, 0
  end
  if sign == 'refused' and isCurrent then
    slowDown(upstream, limits)
    -- A Retry-After of zero must not become a tight loop.
    if not pauseMs or pauseMs == 0 then pauseMs = backoff(upstream.refusals, PAUSE_FIRST_MS, PAUSE_MAX_MS) end
  elseif sign == 'answered' and isCurrent then
    upstream.refusals = 0
    speedUp(upstream)
  end
  if pauseMs then upstream.pausedUntil = math.max(upstream.pausedUntil, nowMs + pauseMs) end
end

local function updateJob(job, reply)
  if not wasSent then job.unrepeatable = nil end
  if reply then
    redis.call('SET', outputKey(job.id), reply)
    charge(job, job.bytes + #reply - (job.outputBytes or 0))
    job.outputBytes = #reply
  end
  saveJob(job)
end

if redis.call('HGET', flightsKey(target), request.id) == request.token then
  redis.call('HDEL', flightsKey(target), request.id)
end
correctCost()
if not wasSent then undoSend() end
for _, quota in ipairs(request.quotas) do adoptQuota(quota) end
if request.sign then learn(request.sign) end
local job = loadJob(request.id)
if job and job.turn == request.token then updateJob(job, argument(0)) end
wakeFirstInLine(upstream)
saveUpstream(target, upstream)
return respond(true)
