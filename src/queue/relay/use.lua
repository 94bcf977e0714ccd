-- Where upstreams stand, for status and metrics. Changes nothing.
-- Request: { plans }. Result: pool.ts's `UpstreamUse` for each.

local function useOf(scope)
  local use, outage = { limits = {} }, outageOf(scope)
  for i, limit in ipairs(scope.limits) do
    use.limits[i] = { text = limit.text, count = limit.count, used = usedOf(meterOf(scope, limit)) }
  end
  if isDown(outage) then
    use.outage = { since = outage.since, cause = outage.cause, reason = outage.reason, suspects = outage.suspects }
  end
  if scope.isBucket then
    local pausedUntil = scope.record.pausedUntil
    use.sentLastSecond, use.learntRate = usedOf(scope.record.recent), learntRate(scope)
    use.pausedUntil = pausedUntil > nowMs and math.ceil(pausedUntil) or nil
    return use
  end
  use.inFlight = 0
  for id, holder in pairs(hashOf(flightsKey(scope))) do
    use.inFlight = use.inFlight + redis.call('SISMEMBER', claimedKey(holder), id)
  end
  return use
end

local function bucketUsesOf(plan, endpoint, unlisted)
  local names, uses = { [''] = true, [OTHER_MODELS] = true }, {}
  for _, model in ipairs(unlisted) do names[model] = true end
  for model in pairs(endpoint.models) do names[model] = true end
  for model in pairs(names) do
    local bucket = bucketOf(plan, endpoint, model)
    if endpoint.models[model] or next(bucket.record.spent) then
      uses[#uses + 1] = useOf(bucket)
      uses[#uses].model = model
    end
  end
  return uses
end

local uses = {}
for i, plan in ipairs(request.plans) do
  local unlisted = redis.call('ZRANGEBYSCORE', unlistedKey(plan), 1, '+inf')
  uses[i] = useOf(upstreamOf(plan))
  uses[i].endpoints = {}
  for j, endpoint in ipairs(plan.endpoints) do
    local use = useOf(endpointOf(plan, endpoint))
    use.name, use.buckets = endpoint.name, bucketUsesOf(plan, endpoint, unlisted)
    uses[i].endpoints[j] = use
  end
end
return respond(uses)
