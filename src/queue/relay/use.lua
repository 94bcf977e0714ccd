-- Where upstreams stand, for status and metrics. Changes nothing.
-- Request: { upstreams: [{ target, limits }] }. Result: the use of each.

local uses = {}
for i, entry in ipairs(request.upstreams) do
  local upstream, limits, inFlight = loadUpstream(entry.target), {}, 0
  for j, limit in ipairs(entry.limits) do
    limits[j] = { text = limit.text, count = limit.count, used = usedOf(meterOf(upstream, limit)) }
  end
  for id, holder in pairs(hashOf(flightsKey(entry.target))) do
    inFlight = inFlight + redis.call('SISMEMBER', claimedKey(holder), id)
  end
  uses[i] = {
    limits = limits, inFlight = inFlight, sentLastSecond = usedOf(upstream.recent), learntRate = learntRate(upstream),
    pausedUntil = upstream.pausedUntil > nowMs and math.ceil(upstream.pausedUntil) or nil, down = isDown(upstream),
  }
end
return respond(uses)
