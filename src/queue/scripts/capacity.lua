-- The bounds on bytes, for whatever adds to them.

-- What Redis's allocator may add to a value, and the share of maxmemory left for its own buffers.
local ALLOCATOR_FACTOR, MAXMEMORY_SHARE = 1.4, 0.8
local EVICTIONS_MIN = 1000

local storedBytes = {}
local function bytesOf(field)
  storedBytes[field] = storedBytes[field] or tonumber(redis.call('HGET', bytesKey, field)) or 0
  return storedBytes[field] + (byteChanges[field] or 0)
end

-- What maxmemory leaves for jobs, after whatever else Redis holds. Looked up once a second.
local function memoryCeiling()
  local ceiling = redis.call('GET', prefix .. 'ceiling')
  if not ceiling then
    local info = redis.pcall('INFO', 'memory')
    local function field(name)
      return type(info) == 'string' and tonumber(string.match(info, '\n' .. name .. ':(%d+)')) or 0
    end
    local foreign = math.max(0, field('used_memory') - bytesOf('*') * ALLOCATOR_FACTOR)
    local room = math.floor((field('maxmemory') * MAXMEMORY_SHARE - foreign) / ALLOCATOR_FACTOR)
    ceiling = field('maxmemory') == 0 and -1 or math.max(0, room)
    redis.call('SET', prefix .. 'ceiling', ceiling, 'PX', 1000)
  end
  return tonumber(ceiling) < 0 and math.huge or tonumber(ceiling)
end

-- Frees one result that its caller already has or, with none left, a failed job's input. False if there is neither.
local function evictOne(field)
  local id = redis.call('ZPOPMIN', collectedKey(field))[1]
  local job = id and loadJob(id)
  if job and not awaitsDelivery(job) then forget(job) end
  if id then return true end
  id = redis.call('ZPOPMIN', prefix .. 'inputs:' .. field)[1]
  job = id and loadJob(id)
  if job then
    rankInput(job, false)
    charge(job, job.bytes - job.inputBytes)
    saveJob(job)
  end
  return id ~= nil
end

-- Evicts, oldest first, until `bytes` more fit under `bound`.
local function makeSpace(field, bytes, bound)
  if bytesOf(field) + bytes <= bound then return true end
  if bytes > bound then return false end
  -- A record frees at least its overhead, so the work is in proportion to the job.
  for _ = 1, EVICTIONS_MIN + bytes / OVERHEAD_BYTES do
    if not evictOne(field) then return false end
    if bytesOf(field) + bytes <= bound then return true end
  end
  return false
end

local ceiling

local function queueLimit(queueMax)
  ceiling = ceiling or memoryCeiling()
  return math.min(queueMax, ceiling)
end

-- Makes room for `bytes` more of an owner's. If it cannot, gives the name and size of the bound in the way.
local function boundPassed(owner, bytes, ownerMax, queueMax)
  if ownerMax and not makeSpace(owner, bytes, ownerMax) then return 'key', ownerMax end
  local limit = queueLimit(queueMax)
  if not makeSpace('*', bytes, limit) then return limit == ceiling and 'maxmemory' or 'queue', limit end
end
