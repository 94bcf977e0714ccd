-- The pace that a bucket learns from 429s.

local LAST_SECOND = { count = math.huge, windowMs = 1000, marginMs = 0 }
-- With no limit known, calls a second start here and more than double each second.
local START_RATE, START_GROWTH = 20, 1.5
local RATE_MIN = 1 / 60
-- The learnt rate is back at its ceiling after twice this many seconds of sending, and forgotten after five times.
local PLATEAU_S = 10
-- Under a configured limit a 429 is a stray, unless it comes this soon after the last one's pause.
local STRAY_APART_MS = 60000

local function backoff(times, firstMs, maxMs)
  return math.min(maxMs, firstMs * 2 ^ (times - 1))
end

-- A cubic, as in TCP: from 90% of the rate that was refused, long just under it, then ever faster past it.
local function learntRate(bucket)
  local learnt = bucket.record.learnt
  return learnt and learnt.ceiling * (0.95 + 0.05 * (learnt.busyS / PLATEAU_S - 1) ^ 3)
end

-- Calls a second; nil where the configured limits alone set the pace.
local function rateOf(bucket)
  return learntRate(bucket) or (bucket.isUnlimited and START_RATE + START_GROWTH * usedOf(bucket.record.recent) or nil)
end

-- Call it before the refusal's own pause is set.
local function slowDown(bucket)
  local record = bucket.record
  record.epoch, record.refusals = record.epoch + 1, record.refusals + 1
  if not bucket.isUnlimited and nowMs - record.pausedUntil > STRAY_APART_MS then return end
  local rate, accepted = rateOf(bucket), usedOf(record.recent) - 1
  -- A refusal with next to no traffic says little about the rate.
  local ceiling = accepted >= 2 and math.min(accepted, rate or accepted) or rate or START_RATE
  record.learnt = { ceiling = math.max(RATE_MIN, ceiling), busyS = 0 }
end

local function speedUp(bucket)
  local record = bucket.record
  record.refusals = 0
  if not record.learnt then return end
  -- At low rates each call counts for less than its time, so that refusals stay a small share.
  record.learnt.busyS = record.learnt.busyS + math.min(0.5, 1 / learntRate(bucket))
  if record.learnt.busyS > 5 * PLATEAU_S then record.learnt = nil end
end
