-- A pipeline's steps. A pipeline's job has `pipeline = { room, stepsLeft }`. A step has `parent`, and `root`: the
-- outermost pipeline, whose room and count it draws on.

-- The running pipeline that a new step counts against, if there still is one.
local function rootOf(step)
  local parent = loadJob(step.parent)
  local root = parent and not isFinal(parent) and (parent.root and loadJob(parent.root) or parent)
  return root and not isFinal(root) and root.pipeline and root or nil
end

local function joinPipeline(step, root, drawnBytes)
  step.root = root.id
  root.pipeline.room, root.pipeline.stepsLeft = root.pipeline.room - drawnBytes, root.pipeline.stepsLeft - 1
  charge(root, root.bytes - drawnBytes)
  saveJob(root)
  -- Ahead of the pipelines that came later, which would otherwise all start before any could end.
  if step.pipeline and step.startAt <= now then step.score = math.min(step.score, loadJob(step.parent).score - 1) end
end

-- A pipeline that runs again needs the results of its steps.
local function isAwaitedStep(job)
  local root = job.root and loadJob(job.root)
  return root and not isFinal(root)
end

-- Last, so that no claim is under way. The list grows as inner pipelines are canceled.
atEnd[#atEnd + 1] = function()
  for _, pipeline in ipairs(endedPipelines) do
    for _, id in ipairs(redis.call('ZRANGE', index.key('parent:' .. pipeline.id), 0, -1)) do
      local step = loadJob(id)
      if step and not isFinal(step) then
        detach(step)
        finish(step, 'canceled', '{}')
      end
      if step then
        setCollected(id, step.owner, true)
        setDue(id, step.finishedAt + step.keepMs)
      end
    end
  end
end
