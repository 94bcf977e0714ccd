-- Reads a job's input. One over `attachedBytesMax` is left for the caller to fetch.
-- Request: { id, owner?, attachedBytesMax }. Result: { job, input? }, or false.

proceedIfFull()
local job = currentJob(request.id, request.owner)
local isSmall = job and job.inputBytes <= request.attachedBytesMax
return respond(job and { job = job, input = isSmall and attach(get(inputKey(job.id))) or nil } or false)
