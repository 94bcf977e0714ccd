-- Tells the queue that callers have stopped waiting: they have their results, or have gone.
-- Request: { ids, report? }. An unfinished job that nobody can poll for is withdrawn; with `report`, it is kept as failed.

local HANG_UP_MEMORY_MS = 1000

-- Remembers the longest that a caller of the lane has lately waited before hanging up.
local function recordHangUp(job)
  local key, waitedMs = hangUpsKey(job.target, laneOf(job)), now - job.startAt
  local longestMs = tonumber(redis.call('GET', key)) or 0
  -- A much shorter wait does not renew the memory, so one long wait is soon forgotten.
  if waitedMs >= 0.8 * longestMs then redis.call('SET', key, waitedMs, 'PX', HANG_UP_MEMORY_MS) end
end

proceedIfFull()
prefetch(jobKey, request.ids)
for _, id in ipairs(request.ids) do
  local job = loadJob(id)
  if job and isFinal(job) then
    markCollected(job)
  elseif job and not job.pollable then
    detach(job)
    if request.report then
      job.state, job.report, job.finishedAt, job.turn = 'failed', request.report, now, nil
      storeResult(job)
      markCollected(job)
    else
      forget(job)
    end
    if job.cache then releaseFollowers(job) end
    if job.pipeline then table.insert(endedPipelines, job) end
    count('abandoned', job.target)
    account(job, 'abandoned')
    if job.startAt <= now then recordHangUp(job) end
  end
end
return respond(true)
