-- Starts a new round of deliveries for a finished job that has a webhook. An earlier round stops.
-- Request: { id, owner? }. Result: its view, or false.

proceedIfFull()
local job = currentJob(request.id, request.owner)
if job and job.delivery then
  oweDelivery(job)
  saveJob(job)
end
return respond(job and viewOf(job, true) or false)
