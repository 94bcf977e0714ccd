-- Grants permits to a lease's calls, in order, for as long as every limit has room.
-- Request: { target, token, lockKey, limits, concurrency?, validMs, calls: [{ id, cost, repeatable }] }.
-- Result: { permits, waitMs }. `permits` answers the first calls, with false for one that is no longer this lease's.
-- `waitMs` is how long the next call would have to wait.

local target, token, limits = request.target, request.token, request.limits
-- A lease asks several times within this, so one that has not is frozen or gone.
local LINE_PATIENCE_MS = 1000
-- For a wait that ends with a wake-up, not at a known time.
local UNTIL_WOKEN_MS = 250
-- Lets the learnt pace make up for a late timer.
local RATE_SLACK_MS = 20
local PROBE_FIRST_MS, PROBE_MAX_MS = 500, 10000

proceedIfFull()
local upstream = loadUpstream(target)

local function placeInLine()
  local line, place = {}, nil
  for _, waiter in ipairs(upstream.line) do
    if waiter.token == token then
      line[#line + 1], place = { token = token, askedAt = now }, #line + 1
    elseif now - waiter.askedAt < LINE_PATIENCE_MS and redis.call('HEXISTS', leasesKey(target), waiter.token) == 1 then
      line[#line + 1] = waiter
    end
  end
  if not place then line[#line + 1], place = { token = token, askedAt = now }, #line + 1 end
  upstream.line = line
  return place
end

-- Forgets the flights of workers that were lost before they could report.
local function pruneFlights()
  if now - upstream.prunedAt < LINE_PATIENCE_MS then return end
  upstream.prunedAt = now
  for id, holder in pairs(hashOf(flightsKey(target))) do
    if redis.call('SISMEMBER', claimedKey(holder), id) == 0 then redis.call('HDEL', flightsKey(target), id) end
  end
end

local function waitOfQuota(quota, amount)
  local lacking = amount - quota.left - quota.refillPerMs * math.max(0, nowMs - quota.at)
  if amount == 0 or lacking <= 0 then return 0 end
  return math.min(quota.resetAt - nowMs, quota.refillPerMs > 0 and lacking / quota.refillPerMs or math.huge)
end

local function waitOf(cost)
  local wait = math.max(upstream.pausedUntil, upstream.nextAt - RATE_SLACK_MS, isDown(upstream) and upstream.probeAt or 0) - nowMs
  for _, limit in ipairs(limits) do
    wait = math.max(wait, waitOfMeter(meterOf(upstream, limit), limit, cost[limit.unit]))
  end
  for unit, quota in pairs(upstream.quotas) do wait = math.max(wait, waitOfQuota(quota, cost[unit])) end
  if request.concurrency and redis.call('HLEN', flightsKey(target)) >= request.concurrency then
    wait = math.max(wait, UNTIL_WOKEN_MS)
  end
  return math.max(0, wait)
end

local function grant(job, call)
  local spent = {}
  for unit, amount in pairs(call.cost) do
    spent[unit] = (upstream.spent[unit] or 0) + amount
    local quota = upstream.quotas[unit]
    if quota then quota.left = quota.left - amount end
  end
  upstream.spent = spent
  for _, limit in ipairs(limits) do spend(meterOf(upstream, limit), limit, call.cost[limit.unit], request.validMs) end
  local rate = rateOf(upstream, limits)
  if rate then upstream.nextAt = math.max(upstream.nextAt, nowMs) + 1000 / rate end
  usedOf(upstream.recent)
  spend(upstream.recent, LAST_SECOND, 1, 0)
  if isDown(upstream) then
    upstream.probes = upstream.probes + 1
    upstream.probeAt = nowMs + backoff(upstream.probes, PROBE_FIRST_MS, PROBE_MAX_MS)
  end
  redis.call('HSET', flightsKey(target), job.id, token)
  if not call.repeatable then
    job.unrepeatable = true
    saveJob(job)
  end
  return { at = now, epoch = upstream.epoch, spent = spent }
end

-- Leases are served in the order that they asked, so neither a distant worker nor a costly call is starved.
local place = placeInLine()
local leased = holdsLock(request.lockKey, token)
local permits, waitMs, granted = {}, 0, false
pruneFlights()
for _, call in ipairs(request.calls) do
  local job = leased and currentJob(call.id)
  if job and job.turn == token then
    -- Left over if the last report on this job, or the reply that held its permit, was lost.
    redis.call('HDEL', flightsKey(target), job.id)
    waitMs = math.max(waitOf(call.cost), place > 1 and UNTIL_WOKEN_MS or 0)
    if waitMs > 0 then break end
    permits[#permits + 1], granted = grant(job, call), true
    waitMs = waitOf(call.cost)
  else
    permits[#permits + 1] = false
  end
end
if granted or #permits == #request.calls then
  table.remove(upstream.line, place)
  wakeFirstInLine(upstream)
end
saveUpstream(target, upstream)
return respond({ permits = permits, waitMs = waitMs })
