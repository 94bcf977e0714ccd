-- A job as a caller sees it: the record, its place in the queue, and its bytes.

local outlooks = {}

local function outlookOf(target)
  outlooks[target] = outlooks[target] or {
    lanes = backlogOf(target).lanes,
    jobMs = paceOf(target).jobMs,
    holders = math.max(1, holdersOf(target)),
    running = runningIn(target),
  }
  return outlooks[target]
end

-- Lanes of one priority take turns, and the two priorities share as `allot` in settle-and-claim.lua has them do.
local function positionOf(job)
  local own = laneOf(job)
  local rank = redis.call('ZRANK', laneKey(job.target, own), job.id) or 0
  local ahead, others = rank, 0
  for _, lane in ipairs(outlookOf(job.target).lanes) do
    if lane.priority ~= job.priority then
      others = others + lane.ready
    elseif lane.name ~= own then
      ahead = ahead + math.min(lane.ready, rank + 1)
    end
  end
  local share = job.priority == 'high' and math.floor(ahead / (LOW_SHARE - 1)) or (ahead + 1) * (LOW_SHARE - 1)
  return ahead + math.min(others, share)
end

-- A pollable job's position and estimated wait, while it has them.
local function outlookFor(job)
  if not job.pollable or isFinal(job) then return nil, nil end
  local outlook = outlookOf(job.target)
  local position = job.state == 'queued' and positionOf(job) or nil
  if not outlook.jobMs then return position, nil end
  local jobs = position and position + outlook.running + 1 or outlook.running / 2
  return position, math.ceil(math.max(job.startAt - now + outlook.jobMs, jobs * outlook.jobMs / outlook.holders))
end

local function viewOf(job, withBytes)
  local view = { job = job }
  view.position, view.estimatedWaitMs = outlookFor(job)
  if withBytes then
    view.input = job.echo and attach(get(inputKey(job.id))) or nil
    view.output = isFinal(job) and job.outputBytes and attach(get(outputKey(job.id))) or nil
  end
  return view
end

-- The caller has the result: it may now go early, if memory runs short.
local function markCollected(job)
  if not job.pollable then return forget(job) end
  if not job.idempotencyKey and not awaitsDelivery(job) then setCollected(job.id, job.owner, true) end
end
