-- Putting claimed jobs back. They keep their start time, which is the front of their lane.

-- `cause` is given if this ends an attempt, and not for a job that is only handed back.
local function requeue(job, cause)
  if job.chunks then
    -- Another attempt might yield something else, and a reader must never get parts of two.
    return fail(job, 'engine_crashed', 'The stream broke off, and was not begun again. '
      .. (cause or 'The worker that held it stopped, or lost Redis.'))
  end
  if cause then
    job.retries = (job.retries or 0) + 1
    addToHistory(job, 'earlierAttempts', { startedAt = job.startedAt, endedAt = now, error = cause })
  end
  job.state, job.turn, job.startedAt, job.isSent, job.unrepeatable = 'queued', nil, nil, nil, nil
  enterLanes({ job })
  saveJob(job)
end

-- `unrepeatable` is set on a job just before something happens that must not happen twice.
local function recover(job, lost)
  if lost then job.attempts = job.attempts + 1 end
  if job.unrepeatable then
    fail(job, 'outcome_unknown', 'The worker was lost while sending the call, so the upstream may have acted on it. '
      .. 'It was not sent again.')
  elseif job.attempts >= job.attemptsMax then
    fail(job, 'too_many_attempts', 'The worker holding this job was lost ' .. job.attempts .. ' times.')
  else
    requeue(job, lost and 'The worker that held it was lost.')
  end
end

local function endLease(target, token, lost)
  for _, id in ipairs(redis.call('SMEMBERS', claimedKey(token))) do
    local job = loadJob(id)
    changeRunning(target, -1)
    if job then recover(job, lost) end
  end
  redis.call('DEL', claimedKey(token), callingKey(target))
  redis.call('HDEL', leasesKey(target), token)
  redis.call('ZREM', parkedKey(target), token)
end

-- Ends the leases whose lock is gone.
local function reap(target)
  for token, lockKey in pairs(hashOf(leasesKey(target))) do
    if not holdsLock(lockKey, token) then endLease(target, token, true) end
  end
end
