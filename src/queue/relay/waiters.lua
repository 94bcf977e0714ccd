-- When a scope has room for a call, and the line of calls that wait for that.
-- A call may pass those ahead of it in the line, but not so as to delay them. So it waits only if it must,
-- and neither a distant worker nor a large call is starved.
-- A waiter is { id, token, askedAt, cost, endpoint, bucket, readyAt, promisedAt, behind?, passed? }.

-- A lease asks several times within this, so one that has not is frozen or gone.
local LINE_PATIENCE_MS = 1000
-- Lets the learnt pace make up for a late timer.
local RATE_SLACK_MS = 20
local NO_COST = setmetatable({}, { __index = function() return 0 end })

local function waitOfQuota(quota, amount, before)
  local lacking = amount + before - quota.left - quota.refillPerMs * math.max(0, nowMs - quota.at)
  if amount == 0 or lacking <= 0 then return 0 end
  return math.min(quota.resetAt - nowMs, quota.refillPerMs > 0 and lacking / quota.refillPerMs or math.huge)
end

-- How long until the scope's limits let `cost` through, if a call of cost `before` went first.
local function waitAt(scope, cost, before)
  local record = scope.record
  local wait = math.max(0, record.pausedUntil - nowMs)
  for _, limit in ipairs(scope.limits) do
    wait = math.max(wait, waitOfMeter(meterOf(scope, limit), limit, cost[limit.unit], before[limit.unit]))
  end
  if not scope.isBucket then return wait end
  for unit, quota in pairs(record.quotas) do wait = math.max(wait, waitOfQuota(quota, cost[unit], before[unit])) end
  local rate = rateOf(scope)
  if not rate then return wait end
  return math.max(wait, math.max(record.nextAt - nowMs, 0) + before.requests * 1000 / rate - RATE_SLACK_MS)
end

local function placesFreeAt(scope)
  return scope.concurrency and scope.concurrency - redis.call('HLEN', flightsKey(scope)) or math.huge
end

-- Without it, the smallest call would wait behind any that was being kept to an even pace of tokens.
local function toleranceMsAt(scope)
  local toleranceMs = 0
  for _, limit in ipairs(scope.limits) do
    if limit.unit ~= 'requests' then toleranceMs = math.max(toleranceMs, limit.slackMs or 0) end
  end
  return toleranceMs
end

local function wouldDelay(waiter, scope, cost)
  if waiter.readyAt <= nowMs and placesFreeAt(scope) <= 1 then return true end
  local allowedAt = waiter.readyAt
  if cost.tokens < waiter.cost.tokens then allowedAt = math.max(allowedAt, waiter.promisedAt + toleranceMsAt(scope)) end
  local waitMs = waitAt(scope, waiter.cost, cost)
  return waitMs > allowedAt - nowMs and waitMs > waitAt(scope, waiter.cost, NO_COST)
end

-- The last of the waiters `ahead` that the call would delay by taking `route`.
local function waiterDelayedBy(call, route, ahead)
  for i = #ahead, 1, -1 do
    local waiter = ahead[i]
    local shared = waiter.endpoint ~= route.name and 1 or waiter.bucket ~= call.bucket and 2 or 3
    for level = 1, shared do
      if wouldDelay(waiter, route.scopes[level], call.cost) then return waiter end
    end
  end
end

-- A caller who waits goes ahead of background jobs, but each of those is passed only so often.
local function joinLine(line, waiter, isUrgent)
  local place = #line + 1
  while isUrgent and place > 1 and (line[place - 1].passed or LOW_SHARE) < LOW_SHARE - 1 do
    place = place - 1
    line[place].passed = line[place].passed + 1
  end
  waiter.passed = not isUrgent and 0 or nil
  table.insert(line, place, waiter)
end

local function wakeWaiters(line, isConcerned)
  local woken = {}
  for _, waiter in ipairs(line) do
    if not woken[waiter.token] and isConcerned(waiter) then
      woken[waiter.token] = true
      tellHolder(waiter.token, 'wake ' .. waiter.token)
    end
  end
end
