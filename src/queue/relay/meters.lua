-- What has been spent against one limit. A meter's spends are { openedAt, lapsesAt, amount }, oldest first.

-- Spends this close together share an entry, which bounds a meter's size at a cost of 1% of the quota.
local ENTRIES_PER_WINDOW = 100
local nowMs = nowUs / 1000
-- What each meter holds, once it has been added up.
local totals = {}

local function newMeter()
  return { spends = {}, nextAt = 0 }
end

local function usedOf(meter)
  if not totals[meter] then
    local live, used = {}, 0
    for _, spend in ipairs(meter.spends) do
      if spend[2] > nowMs then live[#live + 1], used = spend, used + spend[3] end
    end
    meter.spends, totals[meter] = live, used
  end
  return totals[meter]
end

-- The time that `amount` takes up in the even pace.
local function stepMsOf(limit, amount)
  return math.min(amount / limit.count * limit.windowMs, limit.stepMsMax or 0)
end

-- How long until `amount` fits both the limit's sliding window and its even pace, if `before` were spent first.
-- A smaller amount may run further ahead of the pace, so it does not wait for what a larger one took.
local function waitOfMeter(meter, limit, amount, before)
  if amount == 0 then return 0 end
  local at = 0
  if limit.slackMs then
    local nextAt = math.max(meter.nextAt, nowMs) + stepMsOf(limit, before)
    at = nextAt + stepMsOf(limit, amount) - limit.leadMs
  end
  local over = usedOf(meter) + before + amount - limit.count
  for _, spend in ipairs(meter.spends) do
    if over <= 0 then break end
    over, at = over - spend[3], math.max(at, spend[2])
  end
  if over > 0 and before > 0 then at = math.max(at, nowMs + limit.windowMs + limit.marginMs) end
  return at - nowMs
end

-- `lateMs` is how long the worker may take to send the call.
local function spend(meter, limit, amount, lateMs)
  if amount == 0 then return end
  local lapsesAt = nowMs + lateMs + limit.marginMs + limit.windowMs
  local last = meter.spends[#meter.spends]
  if last and nowMs - last[1] < limit.windowMs / ENTRIES_PER_WINDOW then
    last[2], last[3] = math.max(last[2], lapsesAt), last[3] + amount
  else
    table.insert(meter.spends, { now, lapsesAt, amount })
  end
  meter.nextAt, totals[meter] = math.max(meter.nextAt, nowMs) + stepMsOf(limit, amount), nil
end

-- Changes what a call reserved at `spentAt` to what it really cost.
local function correct(meter, limit, reserved, used, spentAt)
  if used == reserved then return end
  local stepMs = stepMsOf(limit, used) - stepMsOf(limit, reserved)
  if used > reserved then
    local nextAt = math.max(meter.nextAt, nowMs) + stepMs
    spend(meter, limit, used - reserved, 0)
    meter.nextAt = nextAt
    return
  end
  for i = #meter.spends, 1, -1 do
    local entry = meter.spends[i]
    if entry[1] <= spentAt then
      -- The call's own entry may have lapsed before an earlier one did.
      if spentAt - entry[1] > limit.windowMs / ENTRIES_PER_WINDOW then return end
      entry[3] = math.max(0, entry[3] + used - reserved)
      meter.nextAt, totals[meter] = meter.nextAt + stepMs, nil
      return
    end
  end
end
