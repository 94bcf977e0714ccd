-- What has been spent against one limit. A meter's spends are { openedAt, lapsesAt, amount }, oldest first.

-- Spends this close together share an entry, which bounds a meter's size at a cost of 1% of the quota.
local ENTRIES_PER_WINDOW = 100
local nowMs = nowUs / 1000

local function newMeter()
  return { spends = {}, nextAt = 0 }
end

local function usedOf(meter)
  local live, used = {}, 0
  for _, spend in ipairs(meter.spends) do
    if spend[2] > nowMs then live[#live + 1], used = spend, used + spend[3] end
  end
  meter.spends = live
  return used
end

-- How long until `amount` fits both the limit's sliding window and its even pace.
local function waitOfMeter(meter, limit, amount)
  local over = usedOf(meter) + amount - limit.count
  local at = limit.slackMs and meter.nextAt - limit.slackMs or 0
  for _, spend in ipairs(meter.spends) do
    if over <= 0 then break end
    over, at = over - spend[3], math.max(at, spend[2])
  end
  return amount > 0 and at - nowMs or 0
end

-- `lateMs` is how long the worker may take to send the call.
local function spend(meter, limit, amount, lateMs)
  local lapsesAt = nowMs + lateMs + limit.marginMs + limit.windowMs
  local last = meter.spends[#meter.spends]
  if last and nowMs - last[1] < limit.windowMs / ENTRIES_PER_WINDOW then
    last[2], last[3] = math.max(last[2], lapsesAt), last[3] + amount
  else
    table.insert(meter.spends, { now, lapsesAt, amount })
  end
  -- However much one call overspent, it is out of the window after one window.
  meter.nextAt = math.max(meter.nextAt, nowMs) + math.min(1, amount / limit.count) * limit.windowMs
end

local function refund(meter, limit, amount, spentAt)
  for i = #meter.spends, 1, -1 do
    local entry = meter.spends[i]
    if entry[1] <= spentAt then
      -- The call's own entry may have lapsed before an earlier one did.
      if spentAt - entry[1] > limit.windowMs / ENTRIES_PER_WINDOW then return end
      entry[3] = math.max(0, entry[3] - amount)
      meter.nextAt = meter.nextAt - amount / limit.count * limit.windowMs
      return
    end
  end
end
