-- A key's limits. A job's `estimate` is spent against budgets when it is accepted, and against sliding windows at its
-- start time. Both are corrected when it ends.
-- Only a job that can start soon is given a start time. The rest are held: they lie in their lanes with a score
-- that never comes, so that what earlier jobs really used decides when they go.

-- Further than the next sweep, which is the latest that held jobs are looked at again.
local HORIZON_MS = 2000
local NEVER_US = 365 * 86400 * 1e6
local MOVES_MAX = 256
-- Keys that have held jobs, by when the first may be given a start time.
local holdingKey = prefix .. 'held'
local function heldKey(owner) return prefix .. 'held:' .. owner end
local function scheduledKey(owner) return prefix .. 'scheduled:' .. owner end

local NOTHING = { requests = 0, input = 0, output = 0 }
local function plus(a, b, times)
  return { requests = a.requests + times * b.requests, input = a.input + times * b.input, output = a.output + times * b.output }
end

local function costOf(job)
  local estimate = job.estimate or NOTHING
  return { requests = 1, input = estimate.input, output = estimate.output }
end

-- By key: { limits, meters, held }. The limits are those of its latest job, and `held` is the cost of its held jobs.
local ledgers = {}

local function ledgerOf(owner)
  if not ledgers[owner] then
    local stored = redis.call('GET', prefix .. 'limits:' .. owner)
    ledgers[owner] = stored and cjson.decode(stored) or { limits = {}, meters = {}, held = NOTHING }
    for name, entries in pairs(ledgers[owner].meters) do
      while entries[1] and entries[1][2] <= now do table.remove(entries, 1) end
      if not entries[1] then ledgers[owner].meters[name] = nil end
    end
  end
  return ledgers[owner]
end

-- Iterates over the budgets, or the windows, that `cost` counts against: each one's limit, entries and amount.
local function metersOf(ledger, isBudget, cost)
  local index = 0
  return function()
    while index < #ledger.limits do
      index = index + 1
      local limit = ledger.limits[index]
      local amount = amountOf(limit, cost)
      if limit.isBudget == isBudget and amount ~= 0 then
        ledger.meters[limit.meter] = ledger.meters[limit.meter] or {}
        return limit, ledger.meters[limit.meter], amount
      end
    end
  end
end

local function spendOn(ledger, isBudget, cost, at, times)
  for limit, entries, amount in metersOf(ledger, isBudget, cost) do spend(entries, limit, at, times * amount) end
end

-- When the windows have room for `cost` after `ahead`, and the limit that decides it.
local function startOf(ledger, cost, ahead, notBefore)
  local at, decider = notBefore, nil
  for limit, entries, amount in metersOf(ledger, false, cost) do
    -- A limit may have been lowered since the job was accepted.
    local fits = fitsAt(entries, limit, math.min(amount, limit.count) + amountOf(limit, ahead))
    if fits > at then at, decider = fits, limit end
  end
  return at, decider
end

local function spentBudget(ledger, cost)
  local refusal
  for limit, entries, amount in metersOf(ledger, true, cost) do
    local used, returnsAt = usedNow(entries, limit), lapseOf(limit, now)
    if used + amount > limit.count and not (refusal and refusal.returnsAt > returnsAt) then
      refusal = { refused = 'budget', text = limit.text, used = used, needed = amount, returnsAt = returnsAt, now = now }
    end
  end
  return refusal
end

-- Changes nothing. Gives a refusal, or a plan for `accept`.
function keyLimits.plan(job, allowance, delayUs)
  local ledger, cost, notBefore = ledgerOf(job.owner), costOf(job), now + math.floor(delayUs / 1000)
  ledger.limits = allowance.limits
  local refusal = spentBudget(ledger, cost)
  if refusal then return refusal end
  if not metersOf(ledger, false, cost)() then return { at = notBefore } end

  local isBehind = redis.call('ZCOUNT', heldKey(job.owner), '-inf', nowUs + delayUs + 1000) > 0
  local at, decider = startOf(ledger, cost, isBehind and ledger.held or NOTHING, notBefore)
  if at - notBefore > allowance.maxDelayMs then
    return { refused = 'max_delay', limit = allowance.maxDelayMs, delayMs = at - notBefore, text = decider.text }
  end
  -- A job that its caller has put off for long is in nobody's way.
  return { at = at, isHeld = isBehind or at > now + HORIZON_MS, isInLine = notBefore - now <= allowance.maxDelayMs }
end

local scheduledCount = 0

local function schedule(ledger, job, at)
  scheduledCount = scheduledCount + 1
  job.startAt, job.score = at, math.max(nowUs, at * 1000) + scheduledCount
  job.metering.at = at
  spendOn(ledger, false, costOf(job), at, 1)
  if at > now then redis.call('ZADD', scheduledKey(job.owner), job.score, job.id) end
end

-- For a new job that has its score, and is in no lane yet.
function keyLimits.accept(job, plan)
  local ledger, cost = ledgerOf(job.owner), costOf(job)
  job.metering = { notBefore = job.startAt }
  spendOn(ledger, true, cost, now, 1)
  -- Only a job that lies in a lane can be moved, so one that must wait shares no run.
  if plan.isHeld or plan.at > now then job.cache = nil end
  if not plan.isHeld then return schedule(ledger, job, math.max(plan.at, job.startAt)) end
  redis.call('ZADD', heldKey(job.owner), job.score, job.id)
  job.startAt, job.score = plan.at, job.score + NEVER_US
  job.metering.isInLine = plan.isInLine
  if plan.isInLine then ledger.held = plus(ledger.held, cost, 1) end
end

-- Undoes a job's place among the held or the scheduled.
local function withdraw(ledger, job)
  local metering = job.metering
  redis.call('ZREM', metering.at and scheduledKey(job.owner) or heldKey(job.owner), job.id)
  if metering.at then
    spendOn(ledger, false, costOf(job), metering.at, -1)
  elseif metering.isInLine then
    ledger.held = plus(ledger.held, costOf(job), -1)
  end
end

-- `used` is nil for a job that never started.
function keyLimits.correct(job, used)
  local ledger, cost, at = ledgerOf(job.owner), costOf(job), job.metering.at
  if used and at then
    for isBudget, spentAt in pairs({ [true] = job.createdAt, [false] = at }) do
      for limit, entries, excess in metersOf(ledger, isBudget, plus(used, cost, -1)) do
        spend(entries, limit, excess > 0 and now or spentAt, excess)
      end
    end
  else
    spendOn(ledger, true, cost, job.createdAt, -1)
    withdraw(ledger, job)
  end
end

-- Has this script look at the keys whose held jobs are due.
function keyLimits.sweep()
  for _, owner in ipairs(redis.call('ZRANGEBYSCORE', holdingKey, '-inf', now, 'LIMIT', 0, MOVES_MAX)) do ledgerOf(owner) end
end

local function firstJobIn(key)
  for _ = 1, MOVES_MAX do
    local id = redis.call('ZRANGE', key, 0, 0)[1]
    if not id then return nil end
    local job = loadJob(id)
    if job and job.state == 'queued' then return job end
    redis.call('ZREM', key, id)
  end
end

local function move(ledger, job, at, moved)
  detach(job)
  withdraw(ledger, job)
  schedule(ledger, job, at)
  enterLanes({ job })
  saveJob(job)
  moved[job.target] = true
end

local function fitsNow(ledger, cost)
  for limit, entries, amount in metersOf(ledger, false, cost) do
    if usedNow(entries, limit) + amount > limit.count then return false end
  end
  return true
end

-- No spend starts before that of the first scheduled job, so it may go at once if a correction has made room.
local function bringForward(owner, ledger, moved)
  redis.call('ZREMRANGEBYSCORE', scheduledKey(owner), '-inf', nowUs)
  for _ = 1, MOVES_MAX do
    local job = firstJobIn(scheduledKey(owner))
    if not job or job.metering.notBefore > now or not fitsNow(ledger, costOf(job)) then return end
    move(ledger, job, now, moved)
  end
end

-- Gives when to look again, if any job is still held.
local function scheduleHeld(owner, ledger, moved)
  for _ = 1, MOVES_MAX do
    local job = firstJobIn(heldKey(owner))
    if not job then return redis.call('EXISTS', heldKey(owner)) == 1 and now or nil end
    local at = startOf(ledger, costOf(job), NOTHING, math.max(now, job.metering.notBefore))
    if at > now + HORIZON_MS then return at - HORIZON_MS end
    move(ledger, job, at, moved)
  end
  return now
end

local function saveLedger(owner, ledger, dueAt)
  local key, keepMs = prefix .. 'limits:' .. owner, 1
  if dueAt then
    redis.call('ZADD', holdingKey, dueAt, owner)
    return redis.call('SET', key, cjson.encode(ledger))
  end
  redis.call('ZREM', holdingKey, owner)
  ledger.held = NOTHING
  -- Long enough for a slow call's correction to find the limits.
  for _, limit in ipairs(ledger.limits) do keepMs = math.max(keepMs, math.ceil(limit.windowMs) + 3600000) end
  redis.call('SET', key, cjson.encode(ledger), 'PX', keepMs)
end

atEnd[#atEnd + 1] = function()
  local moved = {}
  for owner, ledger in pairs(ledgers) do
    bringForward(owner, ledger, moved)
    saveLedger(owner, ledger, scheduleHeld(owner, ledger, moved))
  end
  for target in pairs(moved) do wakeWorker(target) end
end
