-- Decides whether a delivery may be attempted now. Follows slots.lua.
-- Result: { view, at } if so, { delayMs } if it is not yet due, or false if the ticket is spent.

if delivery.nextAttemptAt and delivery.nextAttemptAt > now then
  return respond({ delayMs = delivery.nextAttemptAt - now })
end
if takeSlot(job, request.ticket) then return respond({ view = viewOf(job, true), at = now }) end

delivery.inLine = true
saveJob(job)
redis.call('ZADD', lineKey(job), 'NX', nowUs, job.id)
return respond(false)
