-- Calls and tokens by key, target, model and day. A day has a set of its keys, and each of those a hash
-- whose fields are "TARGET|MODEL|MEASURE".

local DAY_MS = 86400000
-- As in core/keys/usage.ts.
local DAYS_KEPT, OTHER_MODELS = 90, '(other)'
-- For one key in one day, since callers can invent names.
local MODELS_MAX = 200

-- By key, target and model.
local usageChanges = {}

local function within(parent, name)
  parent[name] = parent[name] or {}
  return parent[name]
end

addUsage = function(owner, target, model, measures)
  local row = within(within(within(usageChanges, owner), target), model or '')
  for measure, amount in pairs(measures) do row[measure] = (row[measure] or 0) + amount end
end

local function writeUsage(owner, target, model, row)
  local day = math.floor(now / DAY_MS)
  local dayKey = prefix .. 'usage:' .. day
  local key, name = dayKey .. ':' .. owner, withoutVersion(target) .. '|'
  local isNewModel = model ~= '' and redis.call('HEXISTS', key, name .. model .. '|calls') == 0
  if isNewModel and redis.call('HINCRBY', key, 'models', 1) > MODELS_MAX then model = OTHER_MODELS end
  for measure, amount in pairs(row) do
    local total = amount > 0 and redis.call('HINCRBY', key, name .. model .. '|' .. measure, amount)
    if measure == 'calls' and total == amount then
      redis.call('SADD', dayKey, owner)
      for _, each in ipairs({ dayKey, key }) do redis.call('PEXPIREAT', each, (day + DAYS_KEPT) * DAY_MS) end
    end
  end
end

atEnd[#atEnd + 1] = function()
  for owner, targets in pairs(usageChanges) do
    for target, models in pairs(targets) do
      for model, row in pairs(models) do writeUsage(owner, target, model, row) end
    end
  end
end
