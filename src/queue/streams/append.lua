-- Stores the next chunks of running jobs. An entry's id is "0-N", where N is the number of its last chunk.
-- Request: { token, writes: [{ id, after, total }] }, then for each its chunks, one to a line.
-- Result: for each, whether the job is still this lease's.

-- As at admission, a job is sure of this part of a bound, so that a backlog cannot fail the jobs ahead of it.
local SURE_SHARE = 0.25
local ENTRY_OVERHEAD_BYTES = 16

local function refuse(job, bound, limit)
  local names = { key = 'keys.' .. job.owner .. '.max_bytes', queue = 'queue.max_bytes', maxmemory = "Redis's maxmemory" }
  detach(job)
  fail(job, 'result_too_large', string.format(
    'The stream was stopped after %d chunks, since no more fit in the %d bytes that %s allows.',
    job.chunks or 0, limit, names[bound]))
end

local function store(job, write, lines)
  if write.after ~= (job.chunks or 0) then
    detach(job)
    return fail(job, 'internal_error', 'Redis lost part of the stream, as it can in a failover. See redis.durability.')
  end
  local total = write.total
  local bytes = #lines + ENTRY_OVERHEAD_BYTES
  local chunkBytes = (job.chunkBytes or 0) + bytes
  local bound, limit = boundPassed(job.owner, bytes, job.ownerBytesMax, job.queueBytesMax)
  if bound and chunkBytes > limit * SURE_SHARE then return refuse(job, bound, limit) end

  redis.call('XADD', chunksKey(job.id), '0-' .. total, 'c', lines)
  job.chunks, job.chunkBytes = total, chunkBytes
  charge(job, job.bytes + bytes)
  -- Only a reader that has caught up is told, so nothing piles up for a slow one.
  if job.isAwaited then notify(job.watchers or {}, cjson.encode({ id = job.id, chunk = true }), '') end
  job.isAwaited = nil
  saveJob(job)
  return true
end

proceedIfFull()
local held = {}
for i, write in ipairs(request.writes) do
  local job = currentJob(write.id)
  held[i] = job and job.turn == request.token or false
  -- A write whose reply was lost comes again.
  if held[i] and write.total > (job.chunks or 0) then held[i] = store(job, write, argument(i - 1)) or false end
end
return respond(held)
