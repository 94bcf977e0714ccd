-- Marks a job whose reply is about to reach its caller in parts, so that it is never sent again.
-- Request: { id, token, keepDeadline }. Result: whether the job is still this lease's.

proceedIfFull()
local job = currentJob(request.id)
if not job or job.turn ~= request.token then return respond(false) end
job.unrepeatable = true
if not request.keepDeadline then
  -- That deadline was the caller's patience for a reply to begin. The upstream's timeout bounds the rest.
  job.deadline = nil
  redis.call('ZREM', dueKey, job.id)
end
saveJob(job)
return respond(true)
