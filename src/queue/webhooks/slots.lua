-- Opens both delivery scripts. Their requests have { ticket, slots }.
-- A ticket is the id of a BullMQ job: "JOB-ROUND", or "JOB-ROUND-N" after a delivery's Nth stay in a line.
-- A pending delivery either has one valid ticket, or stands in its destination's line and costs nothing.
-- A destination has `slots` slots; whoever frees one hands it on, so a line never outlasts its slots.

proceedIfFull()
local job = loadJob(string.match(request.ticket, '^[^-]*'))

local function ticketOf(job)
  if not awaitsDelivery(job) or job.delivery.inLine then return nil end
  return job.id .. '-' .. job.delivery.round .. (job.delivery.stays and '-' .. job.delivery.stays or '')
end

-- Keys that share a receiver cannot use up each other's slots.
local function destinationOf(job) return job.owner .. ':' .. redis.sha1hex(tostring(job.webhook)) end
local function slotsKey(job) return prefix .. 'sending:' .. destinationOf(job) end
local function lineKey(job) return prefix .. 'line:' .. destinationOf(job) end

-- A job has one slot at most, so a new round waits for the attempt of the round before.
local function takeSlot(job, ticket)
  local key = slotsKey(job)
  local holder = redis.call('HGET', key, job.id)
  if holder then return holder == ticket end
  return redis.call('HLEN', key) < request.slots and redis.call('HSET', key, job.id, ticket) == 1
end

local function freeSlot(job, ticket)
  local key = slotsKey(job)
  if redis.call('HGET', key, job.id) ~= ticket then return end
  redis.call('HDEL', key, job.id)
  while redis.call('HLEN', key) < request.slots do
    local id = redis.call('ZPOPMIN', lineKey(job))[1]
    if not id then return end
    local heir = loadJob(id)
    if heir and heir.delivery.inLine then
      heir.delivery.inLine, heir.delivery.stays = nil, (heir.delivery.stays or 0) + 1
      saveJob(heir)
      local issued = ticketOf(heir)
      redis.call('HSET', key, id, issued)
      redis.call('ZADD', prefix .. 'owed', now, issued)
      append(followUps, 'deliveries', issued)
    end
  end
end

-- A repeated ticket, or one that a redelivery has replaced, has nothing left to do.
if not job or ticketOf(job) ~= request.ticket then
  if job then freeSlot(job, request.ticket) end
  return respond(false)
end
local delivery = job.delivery
