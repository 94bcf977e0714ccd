-- Passes a chunk of a running job's result to those waiting for it. Nothing is stored.
-- Request: { id, token }, then the chunk. Result: whether the job is still this lease's.

proceedIfFull()
local job = loadJob(request.id)
local held = job and job.turn == request.token
if held then notify(job.watchers or {}, cjson.encode({ id = job.id, chunk = true }), argument(0)) end
return respond(held)
