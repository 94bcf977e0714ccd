-- A call is counted in three scopes: its upstream, the endpoint that it goes to, and the bucket of its model there.
-- Each has a record that all workers share, so a call reads only its own however many models there are.
-- A scope is { key, record, limits, concurrency? }, and `plan` is pool.ts's `PoolPlan`.

local KEEP_MS = 3600000
-- Callers name the models, so only this many that the settings do not list get buckets. The rest share one.
local UNLISTED_MAX, OTHER_MODELS = 64, '*'
-- How long a name keeps its bucket against newer ones: while it is being tried, and once the upstream has known it.
local TRIED_MS, KNOWN_MS = 60000, 600000

local scopes = {}

local function scopeAt(name, terms)
  local key = prefix .. 'upstream:' .. name
  if not scopes[key] then
    local packed = redis.call('GET', key)
    local record = packed and cmsgpack.unpack(packed) or { meters = {}, pausedUntil = 0 }
    scopes[key] = { key = key, name = name, record = record, limits = terms.limits, concurrency = terms.concurrency }
  end
  return scopes[key]
end

local function upstreamOf(plan)
  local scope = scopeAt(plan.target, plan)
  scope.record.waiters = scope.record.waiters or {}
  return scope
end

local function endpointOf(plan, endpoint)
  return scopeAt(plan.target .. '|' .. endpoint.name, endpoint)
end

-- `epoch` counts slow-downs, so that calls refused together cause only one. `spent` is a running total for each unit.
local function bucketOf(plan, endpoint, model)
  local scope = scopeAt(plan.target .. '|' .. endpoint.name .. '|' .. model, { limits = endpoint.models[model] or {} })
  local record = scope.record
  if not record.recent then
    record.recent, record.quotas, record.spent, record.epoch, record.refusals, record.nextAt = newMeter(), {}, {}, 0, 0, 0
  end
  scope.isBucket, scope.isUnlimited = true, #plan.limits + #endpoint.limits + #scope.limits == 0
  return scope
end

local function scopesOf(plan, endpoint, model)
  return { upstreamOf(plan), endpointOf(plan, endpoint), bucketOf(plan, endpoint, model) }
end

local function saveScope(scope)
  local record = scope.record
  local neededUntil = math.max(nowMs, record.pausedUntil)
  for name, meter in pairs(record.meters) do
    local last = meter.spends[#meter.spends]
    if last and last[2] > nowMs then neededUntil = math.max(neededUntil, last[2]) else record.meters[name] = nil end
  end
  redis.call('SET', scope.key, cmsgpack.pack(record), 'PX', math.ceil(neededUntil - nowMs) + KEEP_MS)
end

atEnd[#atEnd + 1] = function()
  for _, scope in pairs(scopes) do
    if scope.isChanged then saveScope(scope) end
  end
end

-- A limit whose count is changed keeps its history.
local function meterOf(scope, limit)
  local meters, name = scope.record.meters, limit.unit .. '/' .. limit.windowMs
  meters[name] = meters[name] or newMeter()
  return meters[name]
end

-- The calls in flight to an upstream or an endpoint: job id to lease.
local function flightsKey(scope) return prefix .. 'flights:' .. scope.name end

-- The unlisted models that have buckets, by when each may lose its own.
local function unlistedKey(plan) return prefix .. 'buckets:' .. plan.target end

local function isUnlisted(plan, model)
  for _, endpoint in ipairs(plan.endpoints) do
    if endpoint.models[model] then return false end
  end
  return model ~= '' and model ~= OTHER_MODELS
end

-- The name of the buckets that a model's calls count in.
local function reserveBuckets(plan, model)
  if not isUnlisted(plan, model) then return model end
  local key = unlistedKey(plan)
  if not redis.call('ZSCORE', key, model) and redis.call('ZCARD', key) >= UNLISTED_MAX then
    local idle = redis.call('ZRANGEBYSCORE', key, '-inf', now, 'LIMIT', 0, 1)[1]
    if not idle then return OTHER_MODELS end
    redis.call('ZREM', key, idle)
    for _, endpoint in ipairs(plan.endpoints) do redis.call('DEL', bucketOf(plan, endpoint, idle).key) end
  end
  redis.call('ZADD', key, 'GT', now + TRIED_MS, model)
  redis.call('PEXPIRE', key, KEEP_MS)
  return model
end

-- A name that the upstream turns down, and has not lately known, makes way at once. False if its buckets have gone.
local function renewBuckets(plan, model, isKnown, pausedUntil)
  if not isUnlisted(plan, model) then return true end
  local key = unlistedKey(plan)
  local keptUntil = tonumber(redis.call('ZSCORE', key, model))
  if not keptUntil then return false end
  if isKnown then
    redis.call('ZADD', key, 'GT', math.ceil(math.max(now, pausedUntil)) + KNOWN_MS, model)
  elseif keptUntil <= now + TRIED_MS then
    redis.call('ZADD', key, 0, model)
  end
  return true
end
