-- Records what a worker can serve, and tells it what is waiting.
-- Request: { worker, presenceMs, availabilities: { target: "resident" | "able" | "unable" } }.
-- Result: the demand on each of those targets that has jobs queued.

local function otherWorkers(target, availability)
  local key = availabilityKey(target)
  if availability == 'unable' then
    redis.call('HDEL', key, request.worker)
  else
    redis.call('HSET', key, request.worker, availability .. ' ' .. (now + request.presenceMs))
    redis.call('PEXPIRE', key, request.presenceMs)
  end
  local others = { resident = 0, able = 0 }
  for worker, entry in pairs(hashOf(key)) do
    local theirs, lapsesAt = string.match(entry, '(%a+) (%d+)')
    if tonumber(lapsesAt) < now then
      redis.call('HDEL', key, worker)
    elseif worker ~= request.worker then
      others[theirs] = others[theirs] + 1
    end
  end
  return others
end

proceedIfFull()
local demands = {}
for target, availability in pairs(request.availabilities) do
  local others = otherWorkers(target, availability)
  local demand = backlogOf(target)
  if demand.queued > 0 then
    demand.oldestMs = oldestMsIn(target)
    demand.target, demand.holders, demand.jobMs = target, holdersOf(target), paceOf(target).jobMs
    demand.residentElsewhere, demand.ableElsewhere = others.resident, others.able
    demand.offered = demand.ready > 0 and hasOutsiders(target) and ensureLease(target)
    demands[#demands + 1] = demand
  end
end
return respond(demands)
