-- A relay worker names the lanes whose calls would only wait, so that a claim passes them by. They keep their turn.
-- `skip` has lanes' names, "PRIORITY" for all of a priority, and "PRIORITY|MODEL" for those of one model.

local LANES_SCANNED = 128
local SCAN_AGAIN_MS = 20

local function isSkipped(skip, priority, lane)
  return skip[lane] or skip[priority .. '|' .. (string.match(lane, '|%a*|(.*)') or '')]
end

-- Narrows the backlog to the first `count` other lanes of each priority, which it lists in `open`.
local function passOver(backlog, target, skip, count)
  backlog.open = {}
  for _, priority in ipairs(PRIORITIES) do
    local names = backlog[priority] > 0 and not skip[priority] and readyLanes(target, priority, LANES_SCANNED) or {}
    local open, ready = {}, 0
    for _, name in ipairs(names) do
      if #open < count and not isSkipped(skip, priority, name) then
        open[#open + 1], ready = name, ready + math.max(1, readyIn(laneKey(target, name)))
      end
    end
    if #open == 0 and #names == LANES_SCANNED then
      -- These go to the back, for the next claim to see the lanes beyond them.
      local moved = {}
      for i, name in ipairs(names) do moved[2 * i - 1], moved[2 * i] = nowUs + i, name end
      callOver('ZADD', rotationKey(target, priority), moved)
      backlog.nextStartMs = math.min(backlog.nextStartMs or math.huge, SCAN_AGAIN_MS)
    end
    backlog.open[priority], backlog[priority] = open, ready
  end
  backlog.ready = backlog.high + backlog.low
end

