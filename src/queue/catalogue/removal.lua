-- Opens the scripts that change the catalogue. The sweep fails the jobs of whatever is in `removed`.

local removedKey, versionsKey = prefix .. 'removed', prefix .. 'versions'

-- The target itself, and those among `targets` that are versions of it.
local function withVersions(target, targets)
  local found = { target }
  for _, other in ipairs(targets) do
    if string.sub(other, 1, #target + 1) == target .. '@' then found[#found + 1] = other end
  end
  return found
end

local function remove(target)
  local kind, name = string.match(target, '^(%a+)%.(.*)')
  redis.call('HDEL', prefix .. kind .. 's', name)
  redis.call('HDEL', prefix .. kind .. 's:publishers', name)
  -- A gateway may go on accepting jobs for a moment, for a version that has none yet.
  for _, known in ipairs({ redis.call('SMEMBERS', prefix .. 'targets'), redis.call('HKEYS', versionsKey) }) do
    for _, each in ipairs(withVersions(target, known)) do redis.call('ZADD', removedKey, now, each) end
  end
end

local function restore(target)
  callOver('ZREM', removedKey, withVersions(target, redis.call('ZRANGE', removedKey, 0, -1)))
end

