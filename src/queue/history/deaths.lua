-- Keeps the latest report of each kind of death, with their number, and counts them for the metrics.
-- Request: { deaths, kept, keepMs }, where each death is { kind, counter, id, count, firstAt, report }.

local reportsKey, timesKey = prefix .. 'deaths', prefix .. 'deaths:times'

proceedIfFull()
for _, death in ipairs(request.deaths) do
  local known = cjson.decode(redis.call('HGET', reportsKey, death.kind) or '{"count":0}')
  -- A write whose reply was lost comes again, perhaps with more deaths in it.
  local added = death.count - (known.id == death.id and known.lastCount or 0)
  redis.call('HSET', reportsKey, death.kind, cjson.encode({
    id = death.id, lastCount = death.count, count = known.count + added,
    firstAt = known.firstAt or death.firstAt, report = death.report,
  }))
  redis.call('ZADD', timesKey, now, death.kind)
  redis.call('HINCRBYFLOAT', prefix .. 'counters', death.counter, added)
end
for _, stale in ipairs({
  redis.call('ZRANGE', timesKey, 0, -request.kept - 1),
  redis.call('ZRANGEBYSCORE', timesKey, '-inf', now - request.keepMs),
}) do
  callOver('HDEL', reportsKey, stale)
  callOver('ZREM', timesKey, stale)
end
for _, key in ipairs({ reportsKey, timesKey }) do redis.call('PEXPIRE', key, request.keepMs) end
return respond(true)
