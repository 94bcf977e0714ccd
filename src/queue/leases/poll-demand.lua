-- Records what a worker can serve, and tells it what is waiting.
-- Request: { worker, presenceMs, availabilities: { target: "resident" | "able" | "unable" } }.
-- Result: the demand on each of those targets that has jobs queued.

local function recordAvailability(target, availability)
  local key = availabilityKey(target)
  if availability == 'unable' then return redis.call('HDEL', key, request.worker) end
  redis.call('HSET', key, request.worker, availability .. ' ' .. (now + request.presenceMs))
  redis.call('PEXPIRE', key, request.presenceMs)
end

proceedIfFull()
local demands = {}
for target, availability in pairs(request.availabilities) do
  recordAvailability(target, availability)
  local demand = backlogOf(target)
  if demand.queued > 0 then
    local others = availableWorkers(target, request.worker)
    demand.oldestMs = oldestMsIn(target)
    demand.target, demand.holders, demand.jobMs = target, holdersOf(target), paceOf(target).jobMs
    demand.residentElsewhere, demand.ableElsewhere = others.resident, others.able
    demand.offered = demand.ready > 0 and hasOutsiders(target) and ensureLease(target)
    demands[#demands + 1] = demand
  end
end
return respond(demands)
