-- Stores direct calls that have failed, as they would be had they come through Redis. One with no room is left out.
-- Request: { maxBytes, failures: [{ record, ageMs }] }, then each one's input, or nothing in its place.

proceedIfFull()
for i, failure in ipairs(request.failures) do
  local job, input = failure.record, argument(i - 1)
  if not boundPassed(job.owner, OVERHEAD_BYTES + #input, nil, request.maxBytes) then
    job.createdAt, job.finishedAt, job.score = now - failure.ageMs, now, nowUs + i
    job.startAt, job.startedAt = job.createdAt, job.createdAt
    if not job.dropsInput then put(inputKey(job.id), input) end
    storeResult(job)
    markCollected(job)
  end
end
return respond(true)
