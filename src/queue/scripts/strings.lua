-- Jobs' strings are read and written many at a time, since a call costs more than the work it does.
-- Writes take effect when the script responds; `get` already sees them.

-- Lua can unpack only so many values.
local ARGUMENTS_MAX = 2000

-- Calls `command`, with `key` first if there is one, over any number of arguments.
local function callOver(command, key, arguments)
  for from = 1, #arguments, ARGUMENTS_MAX do
    local to = math.min(#arguments, from + ARGUMENTS_MAX - 1)
    if key then redis.call(command, key, unpack(arguments, from, to)) else redis.call(command, unpack(arguments, from, to)) end
  end
end

local known, written = {}, {}

local function prefetch(keyOf, ids)
  if #ids < 2 then return end
  local keys = {}
  for i = 1, #ids do keys[i] = keyOf(ids[i]) end
  for i, value in ipairs(redis.call('MGET', unpack(keys))) do
    if known[keys[i]] == nil then known[keys[i]] = value end
  end
end

local function get(key)
  local value = known[key]
  if value == nil then return redis.call('GET', key) end
  return value
end

-- False deletes.
local function put(key, value)
  known[key], written[key] = value, true
end

atEnd[#atEnd + 1] = function()
  local sets, deletions = {}, {}
  for key in pairs(written) do
    if known[key] then
      sets[#sets + 1] = key
      sets[#sets + 1] = known[key]
    else
      deletions[#deletions + 1] = key
    end
  end
  callOver('DEL', nil, deletions)
  callOver('MSET', nil, sets)
end
