-- The record that all workers share for one upstream, and what it learns from replies.

local KEEP_MS = 3600000
local LAST_SECOND = { count = math.huge, windowMs = 1000, marginMs = 0 }
-- With no limit known, calls a second start here and more than double each second.
local START_RATE, START_GROWTH = 20, 1.5
local RATE_MIN = 1 / 60
-- The learnt rate is back at its ceiling after twice this many seconds of sending, and forgotten after five times.
local PLATEAU_S = 10
local FAILURES_WHEN_DOWN = 5

local function upstreamKey(target) return prefix .. 'upstream:' .. target end
-- The calls in flight: job id to lease.
local function flightsKey(target) return prefix .. 'flights:' .. target end

-- `epoch` counts slow-downs, so that calls refused together cause only one.
-- `spent` is a running total for each unit, and `line` is the leases that wait for a permit.
local function loadUpstream(target)
  local packed = redis.call('GET', upstreamKey(target))
  return packed and cmsgpack.unpack(packed) or {
    meters = {}, recent = newMeter(), quotas = {}, spent = {}, line = {},
    epoch = 0, refusals = 0, failures = 0, probes = 0, pausedUntil = 0, probeAt = 0, nextAt = 0, prunedAt = 0,
  }
end

local function saveUpstream(target, upstream)
  local neededUntil = math.max(nowMs, upstream.pausedUntil)
  for name, meter in pairs(upstream.meters) do
    local last = meter.spends[#meter.spends]
    if last and last[2] > nowMs then neededUntil = math.max(neededUntil, last[2]) else upstream.meters[name] = nil end
  end
  redis.call('SET', upstreamKey(target), cmsgpack.pack(upstream), 'PX', math.ceil(neededUntil - nowMs) + KEEP_MS)
end

-- A limit whose count is changed keeps its history.
local function meterOf(upstream, limit)
  local name = limit.unit .. '/' .. limit.windowMs
  upstream.meters[name] = upstream.meters[name] or newMeter()
  return upstream.meters[name]
end

local function isDown(upstream)
  return upstream.failures >= FAILURES_WHEN_DOWN
end

local function backoff(times, firstMs, maxMs)
  return math.min(maxMs, firstMs * 2 ^ (times - 1))
end

-- A cubic, as in TCP: from 90% of the rate that was refused, long just under it, then ever faster past it.
local function learntRate(upstream)
  local learnt = upstream.learnt
  return learnt and learnt.ceiling * (0.95 + 0.05 * (learnt.busyS / PLATEAU_S - 1) ^ 3)
end

-- Calls a second; nil where the configured limits alone set the pace.
local function rateOf(upstream, limits)
  return learntRate(upstream) or (#limits == 0 and START_RATE + START_GROWTH * usedOf(upstream.recent) or nil)
end

local function slowDown(upstream, limits)
  local rate, accepted = rateOf(upstream, limits), usedOf(upstream.recent) - 1
  -- A refusal with next to no traffic says little about the rate.
  local ceiling = accepted >= 2 and math.min(accepted, rate or accepted) or rate or START_RATE
  upstream.learnt = { ceiling = math.max(RATE_MIN, ceiling), busyS = 0 }
  upstream.epoch, upstream.refusals = upstream.epoch + 1, upstream.refusals + 1
end

local function speedUp(upstream)
  local learnt = upstream.learnt
  if not learnt then return end
  -- At low rates each call counts for less than its time, so that refusals stay a small share.
  learnt.busyS = learnt.busyS + math.min(0.5, 1 / learntRate(upstream))
  if learnt.busyS > 5 * PLATEAU_S then upstream.learnt = nil end
end

local function wakeFirstInLine(upstream)
  local first = upstream.line[1]
  if first then tellHolder(first.token, 'wake ' .. first.token) end
end
