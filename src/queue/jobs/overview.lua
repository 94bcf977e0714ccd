-- The state of the whole queue, for status and metrics. Changes nothing.
-- Result: { backlogs, bytes, counters }.

local backlogs = {}
for i, target in ipairs(redis.call('SMEMBERS', prefix .. 'targets')) do
  backlogs[i] = {
    target = target, queued = queuedIn(target), oldestMs = oldestMsIn(target),
    running = runningIn(target), holders = holdersOf(target), jobMs = paceOf(target).jobMs,
  }
end
local bytes = tonumber(redis.call('HGET', bytesKey, '*')) or 0
return respond({ backlogs = backlogs, bytes = bytes, counters = hashOf(prefix .. 'counters') })
