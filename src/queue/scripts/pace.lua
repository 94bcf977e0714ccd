-- What has been measured of a target, for estimates.

-- The pace forgets with about this many milliseconds of work.
local PACE_MEMORY_MS = 5000
-- Room for a result is the median of this many, so that a few freak ones reserve nothing.
local RESULT_SAMPLES = 9
-- A row's room before any result, and the most on the word of a single one.
local ROW_BYTES_UNMEASURED, ROW_BYTES_UNCONFIRMED = 4096, 128 * 1024

local function paceKey(target) return prefix .. 'pace:' .. target end

local paces, runningChanges = {}, {}

-- `jobMs` is one worker's time per job while busy, or nil until measured. `rowBytes` is a result's room per row.
-- `running` is a total that the sweep corrects; `runningIn` counts exactly.
local function paceOf(target)
  if not paces[target] then
    local busyMs, jobs, rowBytes, running = unpack(redis.call('HMGET', paceKey(target), 'busyMs', 'jobs', 'rowRoom', 'running'))
    paces[target] = {
      busyMs = tonumber(busyMs) or 0, jobs = tonumber(jobs) or 0, jobMs = jobs and busyMs / jobs or nil,
      rowBytes = tonumber(rowBytes) or ROW_BYTES_UNMEASURED, running = tonumber(running) or 0,
    }
  end
  return paces[target]
end

local function changeRunning(target, by)
  runningChanges[target] = (runningChanges[target] or 0) + by
end

local function runningTotal(target)
  return math.max(0, paceOf(target).running + (runningChanges[target] or 0))
end

atEnd[#atEnd + 1] = function()
  for target, by in pairs(runningChanges) do
    if by ~= 0 then redis.call('HINCRBY', paceKey(target), 'running', by) end
  end
end

local function recordPace(target, jobs, busyMs, rowBytes)
  local key, pace = paceKey(target), paceOf(target)
  local kept = math.max(0.5, 1 - busyMs / PACE_MEMORY_MS)
  pace.busyMs, pace.jobs = pace.busyMs * kept + busyMs, pace.jobs * kept + jobs
  pace.jobMs = pace.busyMs / pace.jobs

  local samples = { cmsgpack.unpack(redis.call('HGET', key, 'rowSamples') or '') }
  table.insert(samples, 1, math.ceil(rowBytes))
  samples[RESULT_SAMPLES + 1] = nil
  local packed = cmsgpack.pack(unpack(samples))
  table.sort(samples)
  pace.rowBytes = #samples == 1 and math.min(samples[1], ROW_BYTES_UNCONFIRMED) or samples[math.ceil(#samples / 2)]
  redis.call('HSET', key, 'busyMs', pace.busyMs, 'jobs', pace.jobs, 'rowRoom', pace.rowBytes, 'rowSamples', packed)
end
