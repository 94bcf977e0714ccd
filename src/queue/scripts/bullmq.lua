-- The scripts' only use of BullMQ's own keys. redis/bullmq.ts supplies `lockKey`.

local function holdsLock(lockKey, token) return redis.call('GET', lockKey) == token end
local function breakLock(lockKey) redis.call('DEL', lockKey) end
local function hasWaitingLease(target) return redis.call('LLEN', prefix .. 'bull:' .. target .. ':wait') > 0 end
