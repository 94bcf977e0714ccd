-- Removes a model, an upstream or one version at an operator's word. Follows removal.lua.
-- Request: { target }.

proceedIfFull()
remove(request.target)
redis.call('HDEL', prefix .. 'paused', request.target)
return respond(true)
