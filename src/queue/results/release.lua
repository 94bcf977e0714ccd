-- Tells the queue that callers have stopped waiting: they have their results, or have gone.
-- Request: { ids }. An unfinished job that nobody can poll for is withdrawn.

local HANG_UP_MEMORY_MS = 1000

proceedIfFull()
prefetch(jobKey, request.ids)
for _, id in ipairs(request.ids) do
  local job = loadJob(id)
  if job and isFinal(job) then
    markCollected(job)
  elseif job and not job.pollable then
    detach(job)
    forget(job)
    count('abandoned', job.target)
    if job.startAt <= now then redis.call('SET', hangUpsKey(job.target, laneOf(job)), 1, 'PX', HANG_UP_MEMORY_MS) end
  end
end
return respond(true)
