-- Pauses or resumes a model, with all its versions, or an upstream. Follows removal.lua.
-- Request: { target, isPaused }. Result: since when it has been paused, or false.

proceedIfFull()
if request.isPaused then
  redis.call('HSETNX', prefix .. 'paused', request.target, now)
  return respond(tonumber(redis.call('HGET', prefix .. 'paused', request.target)))
end
redis.call('HDEL', prefix .. 'paused', request.target)
for _, target in ipairs(withVersions(request.target, redis.call('SMEMBERS', prefix .. 'targets'))) do
  if queuedIn(target) > 0 then wakeWorker(target) end
end
return respond(false)
