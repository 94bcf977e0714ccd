-- Cancels a job, unless it has already ended.
-- Request: { id, owner? }. Result: its view, or false.

proceedIfFull()
local job = currentJob(request.id, request.owner)
if job and not isFinal(job) then
  detach(job)
  finish(job, 'canceled', '{}')
end
return respond(job and viewOf(job, true) or false)
