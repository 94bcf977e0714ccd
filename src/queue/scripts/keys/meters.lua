-- What a key has spent against one limit: entries of { slot, lapsesAt, amount }, in order of slot.
-- A budget has a slot for each period. A sliding window has many, and may hold spends that are yet to start.

-- Bounds a meter's size, at a cost of 1% of the limit.
local SLOTS_PER_WINDOW = 100

local function amountOf(limit, cost)
  if limit.unit == 'requests' then return cost.requests end
  return (limit.unit == 'output tokens' and 0 or cost.input) + (limit.unit == 'input tokens' and 0 or cost.output)
end

local function slotOf(limit, at)
  return math.floor(at * (limit.isBudget and 1 or SLOTS_PER_WINDOW) / limit.windowMs)
end

local function lapseOf(limit, at)
  return math.ceil(limit.isBudget and (slotOf(limit, at) + 1) * limit.windowMs or at + limit.windowMs)
end

-- A negative amount takes back part of what was spent at that time.
local function spend(entries, limit, at, amount)
  local slot, index = slotOf(limit, at), #entries
  while index > 0 and entries[index][1] > slot do index = index - 1 end
  local entry = entries[index]
  if entry and entry[1] == slot then
    entry[2], entry[3] = math.max(entry[2], lapseOf(limit, at)), math.max(0, entry[3] + amount)
  elseif amount > 0 then
    table.insert(entries, index + 1, { slot, lapseOf(limit, at), amount })
  end
end

local function usedNow(entries, limit)
  local used, slot = 0, slotOf(limit, now)
  for _, entry in ipairs(entries) do
    if entry[1] <= slot then used = used + entry[3] end
  end
  return used
end

-- When `amount` fits beside every spend, those yet to start included. Past one window's worth, it is a forecast.
local function fitsAt(entries, limit, amount)
  local over, at = amount - limit.count, now
  for _, entry in ipairs(entries) do over = over + entry[3] end
  for _, entry in ipairs(entries) do
    if over <= 0 then return at end
    over, at = over - entry[3], entry[2]
  end
  return at + math.ceil(math.ceil(math.max(0, over) / limit.count) * limit.windowMs)
end
