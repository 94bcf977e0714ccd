-- The indexes by which jobs are found. A listed job has `listedUs`, when it was made, and is in one sorted set for each
-- of its terms. Its score is that time within the band of its state, so an end moves it with one write to each set.
-- A prediction is listed from the start, and a plain call only once it has failed.

-- A double holds every whole number in four bands of this width, which lasts until the year 2112.
local index = { BAND_US = 2 ^ 52 }
index.bands = { queued = 0, running = 0, succeeded = -1, failed = 1, canceled = -2 }

function index.key(term) return prefix .. 'index:' .. term end

do
  -- The fields of a spec that jobs can be found by. jobs/search.ts spells the same terms.
  local SPEC_FIELDS = { 'requestId' }
  local changed, isRemoved = {}, {}

  function index.addTerm(job, term)
    job.terms = job.terms or {}
    table.insert(job.terms, term)
  end

  -- These two change the job, which must then be saved.
  function index.add(job, us)
    job.listedUs, changed[job.id] = us, job
    local spec = cjson.decode(job.spec)
    for _, field in ipairs(SPEC_FIELDS) do
      if spec[field] then index.addTerm(job, field .. ':' .. spec[field]) end
    end
    if job.webhook then index.addTerm(job, 'webhook') end
  end

  -- An upstream's reply is a frame, whose JSON head has the status and then the headers.
  local function findInReply(job, output, bytes, pattern)
    return string.match(output and string.sub(output, 1, bytes) or redis.call('GETRANGE', prefix .. 'output:' .. job.id, 0, bytes), pattern)
  end

  -- Lists how the job ended. True for an error: its own, or in an upstream's reply.
  function index.addEnd(job, output)
    local isReply = job.outputBytes and string.sub(job.target, 1, 9) == 'upstream.'
    job.replyStatus = isReply and tonumber(findInReply(job, output, 64, '"status":(%d+)') or '') or nil
    local isError = job.state == 'failed' or (job.state == 'succeeded' and (job.replyStatus or 0) >= 400)
    if isError and not job.listedUs then index.add(job, job.createdAt * 1000 + job.score % 1000) end
    if not job.listedUs then return false end
    changed[job.id] = job
    if isError then index.addTerm(job, 'error') end
    if job.replyStatus then index.addTerm(job, 'reply:' .. job.replyStatus) end
    if (job.replyStatus or 0) >= 400 then
      index.addTerm(job, 'reply:' .. math.floor(job.replyStatus / 100) .. 'xx')
      -- Where the upstream sends a request id, that is the one that the caller has seen.
      local requestId = findInReply(job, output, 8192, '%["x%-request%-id","([%w_.:=/+-]+)"%]')
      if requestId then index.addTerm(job, 'requestId:' .. requestId) end
    end
    return isError
  end

  function index.remove(job)
    changed[job.id], isRemoved[job.id] = job, true
  end

  atEnd[#atEnd + 1] = function()
    if not next(changed) then return end
    local added, removed = {}, {}
    for id, job in pairs(changed) do
      local key, target = 'key:' .. job.owner, withoutVersion(job.target)
      local score = not isRemoved[id] and string.format('%d', index.bands[job.state] * index.BAND_US + job.listedUs)
      for _, term in ipairs({ 'all', key, target, key .. ':' .. target, unpack(job.terms or {}) }) do
        if score then append(added, term, score) end
        append(score and added or removed, term, id)
      end
    end
    for term, entries in pairs(added) do callOver('ZADD', index.key(term), entries) end
    for term, ids in pairs(removed) do callOver('ZREM', index.key(term), ids) end
  end
end
