-- A job's record, and the totals that follow it. docs/architecture.md lists every key.

local OVERHEAD_BYTES = 1024
local bytesKey = prefix .. 'bytes'
local dueKey = prefix .. 'due'
local collectedKey = prefix .. 'collected'

local function inputKey(id) return prefix .. 'input:' .. id end
local function outputKey(id) return prefix .. 'output:' .. id end
local function listKey(owner) return prefix .. 'list:' .. owner end

local function loadJob(id)
  local packed = redis.call('GET', prefix .. 'job:' .. id)
  return packed and cmsgpack.unpack(packed)
end

local function saveJob(job)
  redis.call('SET', prefix .. 'job:' .. job.id, cmsgpack.pack(job))
end

local function isFinal(job)
  return job.finishedAt ~= nil
end

local function awaitsDelivery(job)
  return job.delivery and job.delivery.state == 'pending'
end

local byteChanges, counterChanges = {}, {}

local function count(what, target)
  local counter = what .. '|' .. target
  counterChanges[counter] = (counterChanges[counter] or 0) + 1
end

-- Makes the job count for `bytes`, overall (the field "*") and for its owner.
local function charge(job, bytes)
  local change = bytes - (job.bytes or 0)
  job.bytes = bytes
  byteChanges['*'] = (byteChanges['*'] or 0) + change
  byteChanges[job.owner] = (byteChanges[job.owner] or 0) + change
end

atEnd[#atEnd + 1] = function()
  for field, change in pairs(byteChanges) do
    if change ~= 0 and redis.call('HINCRBY', bytesKey, field, change) == 0 then
      redis.call('HDEL', bytesKey, field)
    end
  end
  for counter, change in pairs(counterChanges) do
    redis.call('HINCRBY', prefix .. 'counters', counter, change)
  end
end

-- Removes every trace of a job that is in no lane and no turn.
local function forget(job)
  redis.call('DEL', prefix .. 'job:' .. job.id, inputKey(job.id), outputKey(job.id))
  redis.call('ZREM', dueKey, job.id)
  if job.pollable then
    redis.call('ZREM', listKey(job.owner), job.id)
    redis.call('ZREM', collectedKey, job.id)
  end
  if job.idempotencyKey then redis.call('DEL', job.idempotencyKey) end
  charge(job, 0)
end
