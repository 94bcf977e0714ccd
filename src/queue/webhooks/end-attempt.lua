-- Records an attempt at a delivery. Follows slots.lua.
-- Request: { at, state, delayMs?, status?, error? }. Result: false if the ticket was already spent.

delivery.state, delivery.attempts = request.state, delivery.attempts + 1
delivery.firstAttemptAt, delivery.lastAttemptAt = delivery.firstAttemptAt or request.at, request.at
delivery.lastStatus, delivery.lastError = request.status, request.error
delivery.nextAttemptAt = request.delayMs and now + request.delayMs
addToHistory(job, 'deliveries', { at = request.at, status = request.status, error = request.error })
saveJob(job)
-- Retention starts afresh, so that a failed delivery can be seen and asked for again.
if not awaitsDelivery(job) then setDue(job.id, now + job.keepMs) end
freeSlot(job, request.ticket)
return respond(true)
