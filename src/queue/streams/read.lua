-- Reads a job's chunks from a given one on. If there are none yet, `channel` hears of the next.
-- Request: { id, owner?, after, channel?, renewMs? }.
-- Result: false, or { view, last, entries }: how many entries follow the view's own bytes, and the number of their last chunk.

local PAGE = { bytes = 256 * 1024, entries = 256 }

proceedIfFull()
local job = currentJob(request.id, request.owner)
if not job then return respond(false) end

if request.renewMs and not job.pollable then
  if isFinal(job) then
    setDue(job.id, now + UNCOLLECTED_MS)
  elseif job.deadline < now + request.renewMs then
    job.deadline = now + request.renewMs
    setDue(job.id, job.deadline)
    saveJob(job)
  end
end

local entries, last, bytes = {}, request.after, 0
while last < (job.chunks or 0) and bytes < PAGE.bytes and #entries < PAGE.entries do
  local id, fields = unpack(redis.call('XRANGE', chunksKey(job.id), '0-' .. (last + 1), '+', 'COUNT', 1)[1])
  entries[#entries + 1], last, bytes = fields[2], tonumber(string.sub(id, 3)), bytes + #fields[2]
end
if #entries == 0 and request.channel and not isFinal(job) then
  job.isAwaited = true
  watch(job, request.channel)
  saveJob(job)
end

local view = isFinal(job) and not job.chunks and viewOf(job, true) or { job = job }
for _, entry in ipairs(entries) do attach(entry) end
return respond({ view = view, last = last, entries = #entries })
