-- The newest jobs of several owners together, without their outputs.
-- Request: { owners, size, scanned, only? }. `only` is 'failed' or 'webhook', among the newest `scanned`.
-- Result: their views, newest first.

proceedIfFull()
local depth = request.only and request.scanned or request.size
local listed, cutoff = {}, '-inf'
for _, owner in ipairs(request.owners) do
  local flat = redis.call('ZREVRANGEBYSCORE', listKey(owner), '+inf', cutoff, 'WITHSCORES', 'LIMIT', 0, depth)
  for i = 1, #flat, 2 do listed[#listed + 1] = { id = flat[i], at = tonumber(flat[i + 1]) } end
  -- Nothing older than a full page can be among the newest.
  if #flat == 2 * depth then cutoff = flat[#flat] end
end
table.sort(listed, function(a, b) return a.at > b.at end)

local views = {}
for i = 1, math.min(#listed, depth) do
  local job = currentJob(listed[i].id)
  if job and (not request.only or job.state == request.only or (request.only == 'webhook' and job.webhook)) then
    local view = viewOf(job, false)
    view.input = job.echo and attach(get(inputKey(job.id))) or nil
    views[#views + 1] = view
    if #views == request.size then break end
  end
end
return respond(views)
