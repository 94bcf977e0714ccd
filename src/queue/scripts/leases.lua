-- Who holds a target's turns, and how another worker is called to it.
-- A turn's token is "WORKER/N". Its BullMQ lock is the lease on every job claimed under it.

local function turnsKey(target) return prefix .. 'turns:' .. target end
local function claimedKey(token) return prefix .. 'claimed:' .. token end
-- Holders with room for more. Idle ones score below zero, the most recently used first.
local function parkedKey(target) return prefix .. 'parked:' .. target end
local function standingKey(target) return prefix .. 'standing:' .. target end
local function callingKey(target) return prefix .. 'calling:' .. target end

local function workerOf(token) return string.match(token, '^[^/]+') end

local function tellHolder(token, message)
  redis.call('PUBLISH', prefix .. 'worker:' .. workerOf(token), message)
end

local function holdersOf(target)
  return redis.call('HLEN', turnsKey(target))
end

local function runningIn(target)
  local running = 0
  for _, token in ipairs(redis.call('HKEYS', turnsKey(target))) do
    running = running + redis.call('SCARD', claimedKey(token))
  end
  return running
end

-- True if a turn is waiting. Otherwise one caller is told to add it; if that caller dies first,
-- the mark lapses and the next script asks again.
local function ensureTurn(target)
  if redis.call('LLEN', prefix .. 'bull:' .. target .. ':wait') > 0 then return true end
  if redis.call('SET', callingKey(target), 1, 'NX', 'PX', 1000) then append(duties, 'turns', target) end
  return false
end

local function hasOutsiders(target)
  local holders, standing = holdersOf(target), redis.call('HLEN', standingKey(target))
  if holders == 0 or standing > holders then return true end
  -- A holder that is stopping or dead no longer stands, and must not hide a worker that does.
  for _, token in ipairs(redis.call('HKEYS', turnsKey(target))) do
    standing = standing - redis.call('HEXISTS', standingKey(target), workerOf(token))
  end
  return standing > 0
end

-- Wakes a parked holder, and unless that one was idle, offers a turn to the workers that hold none.
local function summon(target)
  local token, score = unpack(redis.call('ZPOPMIN', parkedKey(target)))
  if token then
    tellHolder(token, 'wake ' .. token)
    if tonumber(score) < 0 then return end
  end
  if hasOutsiders(target) and ensureTurn(target) then redis.call('PUBLISH', prefix .. 'offers', target) end
end

-- Splitting work among slices costs more than it saves while one of them is about to finish it all.
local QUICK_JOB_MS, WORTH_SHARING_MS = 0.5, 15

local function isWorthSharing(target, jobs)
  local jobMs = paceOf(target).jobMs
  return not jobMs or jobMs > QUICK_JOB_MS or jobs * jobMs > WORTH_SHARING_MS
end

-- Like `summon`, but leaves a few quick jobs to a holder that is at work. Should that one stall, the sweep summons.
local function summonFor(target, jobs)
  local parked = parkedKey(target)
  if isWorthSharing(target, jobs) or redis.call('ZCOUNT', parked, '-inf', 0) >= holdersOf(target) then return summon(target) end
  local token = redis.call('ZRANGEBYSCORE', parked, 0, '+inf', 'LIMIT', 0, 1)[1]
  if token then
    redis.call('ZREM', parked, token)
    tellHolder(token, 'wake ' .. token)
  end
end
