-- Stores one host's report, which lapses, and its catalogue entries, which last.
-- Follows removal.lua.
-- Request: { host, report?, presenceMs, publisher, models?, upstreams?, versions? }. Entries are JSON texts, by
-- name or, for versions, by target. With no report, the host is withdrawn.
-- An entry is removed once its last publisher has dropped it, and a version some time after that.
-- Result: the targets of versions that have unfinished jobs.

-- Long enough that a version's counters outlast a restart, and show for a while after a rollback.
local VERSION_KEEP_MS = 600000
local versionLapsesKey = prefix .. 'versions:lapse'
local hostsKey, lapsesKey = prefix .. 'hosts', prefix .. 'hosts:lapse'

local function publish(kind, entries)
  local key, publishersKey = prefix .. kind .. 's', prefix .. kind .. 's:publishers'
  for name, entry in pairs(entries) do
    if redis.call('HGET', key, name) ~= entry then redis.call('HSET', key, name, entry) end
    if redis.call('HGET', publishersKey, name) ~= request.publisher then
      redis.call('HSET', publishersKey, name, request.publisher)
      restore(kind .. '.' .. name)
    end
  end
  for name, publisher in pairs(hashOf(publishersKey)) do
    if publisher == request.publisher and not entries[name] then remove(kind .. '.' .. name) end
  end
end

local function publishVersions(entries)
  for target, entry in pairs(entries) do
    local known = redis.call('HGET', versionsKey, target)
    -- A host that has not loaded a version must not erase what another has learnt of it.
    local knowsLess = known and string.find(known, '"facts"', 1, true) and not string.find(entry, '"facts"', 1, true)
    if known ~= entry and not knowsLess then redis.call('HSET', versionsKey, target, entry) end
    redis.call('ZADD', versionLapsesKey, now + VERSION_KEEP_MS, target)
  end
  for _, target in ipairs(redis.call('ZRANGEBYSCORE', versionLapsesKey, '-inf', now, 'LIMIT', 0, 16)) do
    redis.call('ZREM', versionLapsesKey, target)
    redis.call('HDEL', versionsKey, target)
    redis.call('DEL', paceKey(target))
    for _, counter in ipairs(redis.call('HKEYS', prefix .. 'counters')) do
      if string.sub(counter, -#target) == target then redis.call('HDEL', prefix .. 'counters', counter) end
    end
  end
end

proceedIfFull()
redis.call('ZADD', lapsesKey, request.report and now + request.presenceMs or 0, request.host)
if request.report then
  redis.call('HSET', hostsKey, request.host, request.report)
  publish('model', request.models)
  publish('upstream', request.upstreams)
  publishVersions(request.versions)
end
for _, host in ipairs(redis.call('ZRANGEBYSCORE', lapsesKey, '-inf', now)) do
  redis.call('ZREM', lapsesKey, host)
  redis.call('HDEL', hostsKey, host)
end
local busy = {}
for _, target in ipairs(redis.call('SMEMBERS', prefix .. 'targets')) do
  if string.find(target, '@', 1, true) and backlogOf(target).queued + runningIn(target) > 0 then busy[#busy + 1] = target end
end
return respond(busy)
