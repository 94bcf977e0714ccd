-- Adds what the counters have gained since the last call to the current step of each range.
-- Request: { ranges, bounds }. `ranges` are { stepMs, steps } by name, and `bounds` name the latency buckets.

-- Longer than between two runs of Cloudflare's cron. After more, nothing was watching, and that is left as a gap.
local GAP_MS = 150000
local totalsKey, countersKey = prefix .. 'history:totals', prefix .. 'counters'
local COUNTERS = { 'accepted', 'succeeded', 'failed', 'canceled', 'abandoned', 'error_replies', 'latency_ms:sum' }

local function readTotals(names, start, target)
  local fields, totals = {}, {}
  for i, name in ipairs(names) do fields[i] = start .. name .. '|' .. target end
  for i, total in ipairs(redis.call('HMGET', countersKey, unpack(fields))) do totals[names[i]] = tonumber(total) end
  return totals
end

local function gains(before, after)
  local gained = {}
  for name, total in pairs(after) do
    if total > (before[name] or 0) then gained[name] = total - (before[name] or 0) end
  end
  return gained
end

local function addTo(sums, amounts)
  for name, amount in pairs(amounts) do
    if type(amount) == 'table' then
      sums[name] = next(amount) and addTo(sums[name] or {}, amount) or sums[name]
    elseif amount > 0 then
      sums[name] = (sums[name] or 0) + amount
    end
  end
  return sums
end

-- What a target has done since the totals that are stored for it, which this replaces.
local function takeChange(target, stored)
  local before = stored and cjson.decode(stored) or { counts = {}, latency = {} }
  local after = { counts = readTotals(COUNTERS, '', target) }
  local gained = setmetatable(gains(before.counts, after.counts), { __index = function() return 0 end })
  if not next(gained) then return {} end
  after.latency = readTotals(request.bounds, 'latency_ms:', target)
  redis.call('HSET', totalsKey, target, cjson.encode(after))
  return addTo({}, {
    accepted = gained.accepted,
    finished = gained.succeeded + gained.failed + gained.canceled + gained.abandoned,
    succeeded = gained.succeeded - gained.error_replies,
    failed = gained.failed + gained.error_replies,
    latency = gains(before.latency, after.latency),
  })
end

local function store(subject, change, backlog)
  for name, range in pairs(request.ranges) do
    local key, at = prefix .. 'history:' .. name .. ':' .. subject, now - now % range.stepMs
    local last = cjson.decode(redis.call('LINDEX', key, -1) or '{"at":0}')
    local step = addTo(last.at >= at and last or { at = at }, change)
    if backlog > (step.backlog or 0) then step.backlog = backlog end
    if step == last then
      redis.call('LSET', key, -1, cjson.encode(step))
    else
      redis.call('RPUSH', key, cjson.encode(step))
      redis.call('LTRIM', key, -range.steps, -1)
      redis.call('PEXPIRE', key, range.stepMs * range.steps)
    end
  end
end

local backlogs = {}
for _, kind in ipairs({ 'model', 'upstream' }) do
  for _, name in ipairs(redis.call('HKEYS', prefix .. kind .. 's')) do backlogs[kind .. '.' .. name] = 0 end
end
for _, target in ipairs(redis.call('SMEMBERS', prefix .. 'targets')) do
  local plain = string.match(target, '^[^@]+')
  backlogs[plain] = (backlogs[plain] or 0) + queuedIn(target)
end

local totals = hashOf(totalsKey)
local ms = now - (tonumber(totals.at) or 0)
if ms <= 0 then return respond(false) end
redis.call('HSET', totalsKey, 'at', now)

local all, allBacklog = { ms = ms }, 0
for target, backlog in pairs(backlogs) do
  local change = takeChange(target, totals[target])
  if ms <= GAP_MS and (next(change) or backlog > 0) then store(target, change, backlog) end
  all, allBacklog = addTo(all, change), allBacklog + backlog
end
if ms <= GAP_MS then store('*', all, allBacklog) end
return respond(true)
