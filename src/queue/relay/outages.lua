-- An outage is a run of failures with no success between, at an endpoint or in one of its buckets.
-- A call can bring a failure on itself, so an outage holds only the keys and models whose calls have failed in it.
-- `suspects` gives each such key's model, or true for more than one. It is nil once the outage holds everyone.

local FAILURES_WHEN_DOWN = 5
local KEYS_WHEN_GENERAL = 3
-- With no call tried for this long, nothing is known any more.
local OUTAGE_MEMORY_MS = 300000
local DOUBT_FIRST_MS = 100
local PROBE_FIRST_MS, PROBE_MAX_MS = 500, 10000
-- Between probes that each lose a job if they fail. Later ones are a tenth of the outage's age apart.
local COSTLY_PROBE_MS, COSTLY_PROBE_MAX_MS = { 1500, 4000, 10000, 15000 }, 60000
-- Since an endpoint's last sound reply, it is sent only this many calls that cannot be repeated, and one more for each
-- reply of the last second or so. In case replies are merely slow, that number doubles at intervals after a time.
local UNANSWERED_MIN, UNANSWERED_MS, UNANSWERED_DOUBLES_MS, REPLIES_MEMORY_MS = 4, 1500, 500, 1000

local function outageOf(scope)
  local outage = scope.record.outage
  if outage and nowMs - math.max(outage.failedAt, outage.triedAt) > OUTAGE_MEMORY_MS then scope.record.outage = nil end
  return scope.record.outage
end

local function isDown(outage)
  return outage ~= nil and outage.failures >= FAILURES_WHEN_DOWN
end

-- The scope's outage, if it applies to the call.
local function outageFor(scope, call)
  local outage = outageOf(scope)
  if not outage or not outage.suspects then return outage end
  local model = outage.suspects[call.owner]
  return (model == true or model == call.model) and outage or nil
end

local function probeWaitOf(outage, call)
  if not isDown(outage) then return outage.triedAt + backoff(outage.failures, DOUBT_FIRST_MS, PROBE_MAX_MS) - nowMs end
  local apartMs = backoff(outage.probes + 1, PROBE_FIRST_MS, PROBE_MAX_MS)
  if not call.repeatable and outage.lost >= FAILURES_WHEN_DOWN then
    local step = math.min(#COSTLY_PROBE_MS, math.max(outage.lost - FAILURES_WHEN_DOWN, outage.probes) + 1)
    apartMs = math.max(COSTLY_PROBE_MS[step], math.min(COSTLY_PROBE_MAX_MS, (nowMs - outage.since) / 10))
  end
  return outage.triedAt + apartMs - nowMs
end

local function recordProbe(outage)
  outage.triedAt = nowMs
  if isDown(outage) then outage.probes = outage.probes + 1 end
end

local function recentRepliesAt(endpoint)
  local record = endpoint.record
  return (record.replies or 0) * math.exp(math.min(0, (record.repliedAt or 0) - nowMs) / REPLIES_MEMORY_MS)
end

local function waitForReply(endpoint)
  local unanswered = endpoint.record.unanswered
  if not unanswered or unanswered.sent < unanswered.allowed then return 0 end
  local doublings = math.log(unanswered.sent / unanswered.allowed) / math.log(2)
  return unanswered.since + UNANSWERED_MS + UNANSWERED_DOUBLES_MS * doublings - nowMs
end

-- Call it once the call is among the endpoint's flights.
local function recordUnanswered(endpoint)
  local record = endpoint.record
  if not record.unanswered or redis.call('HLEN', flightsKey(endpoint)) == 1 then
    record.unanswered = { since = nowMs, sent = 0, allowed = UNANSWERED_MIN + math.floor(recentRepliesAt(endpoint)) }
  end
  record.unanswered.sent = record.unanswered.sent + 1
end

-- True if calls may have been waiting for it.
local function recordSoundReply(endpoint)
  local record, wasAwaited = endpoint.record, waitForReply(endpoint) > 0
  record.replies, record.repliedAt, record.unanswered = recentRepliesAt(endpoint) + 1, nowMs, nil
  return wasAwaited
end

local function implicate(outage, call, fault)
  local suspects, keys = outage.suspects, 0
  if not suspects then return end
  local known = suspects[call.owner]
  suspects[call.owner] = (known == nil or known == call.model) and call.model or true
  for _ in pairs(suspects) do keys = keys + 1 end
  if keys >= KEYS_WHEN_GENERAL or fault.cause == 'unreachable' then outage.suspects = nil end
end

-- True if this failure is the one that marks the scope down.
local function recordFailure(scope, permit, fault)
  local outage = outageOf(scope) or { since = now, failures = 0, lost = 0, probes = 0, suspects = {} }
  -- Waiting callers pass through an outage, and must not put its probes off for ever.
  if not isDown(outage) or not permit.passes then
    outage.triedAt, outage.lost = nowMs, outage.lost + (fault.losesJob and 1 or 0)
  end
  outage.failures, outage.failedAt, outage.cause, outage.reason = outage.failures + 1, nowMs, fault.cause, fault.reason
  implicate(outage, permit, fault)
  scope.record.outage = outage
  return outage.failures == FAILURES_WHEN_DOWN
end

-- A 4xx may come from a part of the upstream that never broke, so it counts only in answer to a call that was held.
-- Gives the outage that the reply has ended.
local function recordReply(scope, permit, isSuccess)
  local outage = outageOf(scope)
  if not outage or not (isSuccess or permit.isProbe or outage.cause == 'unreachable') then return nil end
  scope.record.outage = nil
  return outage
end
