-- Grants a permit to each of a lease's calls that can go now, and keeps the others' places in the line.
-- Request: { plan, token, lockKey, validMs, calls }, with permits.ts's `Applicant`s.
-- Result: an `Answer` for each call, in order.

local plan, token = request.plan, request.token
local ONE_REQUEST = setmetatable({ requests = 1 }, getmetatable(NO_COST))

proceedIfFull()
local upstream = upstreamOf(plan)
upstream.isChanged = true

-- Forgets the flights of workers that were lost before they could report.
local function pruneFlights()
  if now - (upstream.record.prunedAt or 0) < LINE_PATIENCE_MS then return end
  upstream.record.prunedAt = now
  local counted = { upstream }
  for i, endpoint in ipairs(plan.endpoints) do counted[i + 1] = endpointOf(plan, endpoint) end
  for _, scope in ipairs(counted) do
    for id, holder in pairs(hashOf(flightsKey(scope))) do
      if redis.call('SISMEMBER', claimedKey(holder), id) == 0 then redis.call('HDEL', flightsKey(scope), id) end
    end
  end
end

-- Left over if the last report on this job, or the reply that held its permit, was lost.
local function forgetFlight(id)
  if redis.call('HDEL', flightsKey(upstream), id) == 0 then return end
  for _, endpoint in ipairs(plan.endpoints) do redis.call('HDEL', flightsKey(endpointOf(plan, endpoint)), id) end
end

local function grant(call, route)
  local job, cost, _, endpoint, bucket = call.job, call.cost, unpack(route.scopes)
  for _, scope in ipairs(route.scopes) do
    scope.isChanged = true
    for _, limit in ipairs(scope.limits) do spend(meterOf(scope, limit), limit, cost[limit.unit], request.validMs) end
    if not scope.isBucket then redis.call('HSET', flightsKey(scope), job.id, token) end
  end
  local record, spent = bucket.record, {}
  for unit, amount in pairs(cost) do
    spent[unit] = (record.spent[unit] or 0) + amount
    local quota = record.quotas[unit]
    if quota then quota.left = quota.left - amount end
  end
  record.spent = spent
  local rate = rateOf(bucket)
  if rate then record.nextAt = math.max(record.nextAt, nowMs) + 1000 / rate end
  usedOf(record.recent)
  spend(record.recent, LAST_SECOND, 1, 0)

  local isProbe = #route.outages > 0 and not route.passes or nil
  for _, outage in ipairs(isProbe and route.outages or {}) do recordProbe(outage) end
  if call.isCostly then recordUnanswered(endpoint) end
  upstream.record.turn = (upstream.record.turn or 0) + 1
  endpoint.record.turn = upstream.record.turn
  job.isSent, job.unrepeatable = true, not call.repeatable or nil
  saveJob(job)
  return {
    at = now, endpoint = route.name, bucket = call.bucket, owner = call.owner, model = call.model,
    epoch = record.epoch, spent = spent, isProbe = isProbe, passes = route.passes,
  }
end

-- What else would have to wait, and so is not worth claiming: the whole upstream, the call's model, or nothing.
local function closureOf(routes)
  for levels = 2, 3 do
    local isClosed = levels == 3 or #routes == #plan.endpoints or waitAt(upstream, ONE_REQUEST, NO_COST) > 0 or placesFreeAt(upstream) <= 0
    for _, route in ipairs(routes) do
      local waitMs, isFull = waitOnRoute(route, ONE_REQUEST, levels)
      isClosed = isClosed and (waitMs > 0 or isFull)
    end
    if isClosed then return levels == 2 and 'upstream' or 'model' end
  end
end

local function isHeldWithAll(routes)
  for _, route in ipairs(routes) do
    local outage = outageOf(route.scopes[2])
    if route.holdMs <= 0 or not outage or outage.suspects then return false end
  end
  return true
end

local calls, answers, buckets = {}, {}, {}
local leased = holdsLock(request.lockKey, token)
pruneFlights()
for i, call in ipairs(request.calls) do
  local job = leased and currentJob(call.id)
  answers[i] = false
  if job and job.turn == token and isPaused(plan.target) then
    detach(job)
    requeue(job)
  end
  if job and job.turn == token then
    forgetFlight(job.id)
    buckets[call.model] = buckets[call.model] or reserveBuckets(plan, call.model)
    call.index, call.job, call.owner, call.bucket = i, job, job.owner, buckets[call.model]
    call.isUrgent = job.priority == 'high'
    call.isCostly = not call.isUrgent and not call.repeatable
    calls[job.id] = call
  end
end

local line, left, inLine = {}, {}, {}
for _, waiter in ipairs(upstream.record.waiters) do
  local isOwn = waiter.token == token
  local isLive = not isOwn and now - waiter.askedAt < LINE_PATIENCE_MS
    and redis.call('HEXISTS', leasesKey(plan.target), waiter.token) == 1
  if isLive or (isOwn and calls[waiter.id]) then line[#line + 1], inLine[waiter.id] = waiter, isOwn else left[waiter.id] = true end
end
for _, call in ipairs(request.calls) do
  if calls[call.id] and not inLine[call.id] then joinLine(line, { id = call.id, token = token }, call.isUrgent) end
end

-- Only the first of a lane's calls stands in the line, so that one key's flood does not fill it.
local ahead, waitingLanes = {}, {}

local function hasOutlivedWait(job)
  return job.priority == 'high' and job.awaitedMs and job.createdAt + job.awaitedMs <= now
end

-- Nobody waits to be told of the outage, so it holds the job like any other.
local function putInBackground(job)
  detach(job)
  job.priority = 'low'
  requeue(job)
  return false
end

local function consider(waiter, call)
  local lane = laneOf(call.job)
  local first = waitingLanes[lane]
  if first then return { lane = lane, waitMs = first.waitMs, isFollower = true } end
  local routes = routesOf(plan, call)
  local route, askInMs = chooseRoute(routes, call, ahead)
  if #route.outages > 0 and hasOutlivedWait(call.job) then return putInBackground(call.job) end
  if route.waitMs == 0 and not route.isBlocked then return { permit = grant(call, route) } end

  waiter.askedAt, waiter.cost, waiter.endpoint, waiter.bucket = now, call.cost, route.name, call.bucket
  waiter.readyAt, waiter.behind = nowMs + route.waitMs, route.behind and route.behind.id
  if route.behind or not waiter.promisedAt then waiter.promisedAt = waiter.readyAt end
  ahead[#ahead + 1] = waiter
  local closed = closureOf(routes) or (not call.isUrgent and isHeldWithAll(routes) and 'background' or nil)
  waitingLanes[lane] = { lane = lane, waitMs = route.waitMs, askInMs = askInMs, closed = closed }
  return waitingLanes[lane]
end

for _, waiter in ipairs(line) do
  local call = waiter.token == token and calls[waiter.id]
  if call then answers[call.index] = consider(waiter, call) else ahead[#ahead + 1] = waiter end
  if ahead[#ahead] ~= waiter then left[waiter.id] = true end
end
upstream.record.waiters = ahead
wakeWaiters(ahead, function(waiter) return waiter.token ~= token and waiter.behind and left[waiter.behind] end)
return respond(answers)
