-- Does whatever time has made due, and repairs what a crash left half done. Safe to run at any moment.
-- Request: { revoke? }: a worker known to be dead, whose leases end now.
-- Result: true if more was due than one call handles.

local DUE_MAX = 500
-- An owed delivery is normally in BullMQ within milliseconds.
local OWED_GRACE_MS = 2000
local RECHECK_DELIVERY_MS = 60000

proceedIfFull()
local due = redis.call('ZRANGEBYSCORE', dueKey, '-inf', now, 'LIMIT', 0, DUE_MAX)
for _, id in ipairs(due) do
  local job = loadJob(id)
  if not job then
    redis.call('ZREM', dueKey, id)
  elseif not isFinal(job) then
    detach(job)
    expire(job)
  elseif awaitsDelivery(job) then
    redis.call('ZADD', dueKey, now + RECHECK_DELIVERY_MS, id)
  else
    forget(job)
  end
end

for _, target in ipairs(redis.call('SMEMBERS', prefix .. 'targets')) do
  if request.revoke then
    redis.call('HDEL', standingKey(target), request.revoke)
    for token, lockKey in pairs(hashOf(turnsKey(target))) do
      if string.match(token, '^[^/]+') == request.revoke and redis.call('GET', lockKey) == token then
        redis.call('DEL', lockKey)
      end
    end
  end
  reap(target)
  local backlog = backlogOf(target)
  if backlog.ready > 0 then
    summon(target)
  elseif backlog.queued == 0 and holdersOf(target) == 0 then
    redis.call('SREM', prefix .. 'targets', target)
  end
end

for _, name in ipairs(redis.call('ZRANGEBYSCORE', prefix .. 'owed', '-inf', now - OWED_GRACE_MS, 'LIMIT', 0, DUE_MAX)) do
  redis.call('ZADD', prefix .. 'owed', now, name)
  append(duties, 'deliveries', name)
end
return respond(#due == DUE_MAX)
