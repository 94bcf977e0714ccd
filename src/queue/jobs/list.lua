-- A page of one owner's jobs, newest first.
-- Request: { owner, beforeUs?, afterUs?, size, bytesMax }.
-- Result: { views, nextUs? }. Outputs are included until they add up to `bytesMax`.

proceedIfFull()
local flat = redis.call('ZREVRANGEBYSCORE', listKey(request.owner),
  request.beforeUs and '(' .. request.beforeUs or '+inf', request.afterUs or '-inf',
  'WITHSCORES', 'LIMIT', 0, request.size + 1)
local views, bytes, nextUs = {}, 0, nil
for i = 1, #flat, 2 do
  if i > 2 * request.size or bytes > request.bytesMax then
    nextUs = flat[i - 1]
    break
  end
  local job = currentJob(flat[i])
  if job then
    views[#views + 1] = viewOf(job, true)
    bytes = bytes + job.bytes
  end
end
return respond({ views = views, nextUs = nextUs })
