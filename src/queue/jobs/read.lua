-- Reads jobs, applying due deadlines.
-- Request: { ids, owner?, channel?, collect?, isFetched? }. `channel` hears when an unfinished one ends.
-- Result: for each, its view, or false if it is unknown or another's.

proceedIfFull()
local views = {}
for i, id in ipairs(request.ids) do
  local job = currentJob(id, request.owner)
  if job and request.channel and not isFinal(job) then watch(job, request.channel) end
  views[i] = job and viewOf(job, true) or false
  local isGiven = job and isFinal(job) and (request.isFetched or not views[i].isOutputLeftOut)
  if isGiven and request.collect and job.pollable then markCollected(job) end
end
return respond(views)
