-- Reads jobs, applying due deadlines.
-- Request: { ids, owner?, channel?, collect? }. `channel` hears when an unfinished one ends.
-- Result: for each, its view, or false if it is unknown or another's.

proceedIfFull()
local views = {}
for i, id in ipairs(request.ids) do
  local job = currentJob(id, request.owner)
  if job and request.channel and not isFinal(job) then watch(job, request.channel) end
  views[i] = job and viewOf(job, true) or false
  if job and request.collect and job.pollable and isFinal(job) then markCollected(job) end
end
return respond(views)
