-- Changes nothing. Request: { range, subjects, steps }.
-- Result: { now, lists }, with each subject's last `steps` steps as JSON texts, joined by commas.

local lists = {}
for i, subject in ipairs(request.subjects) do
  local key = prefix .. 'history:' .. request.range .. ':' .. subject
  lists[i] = attach(table.concat(redis.call('LRANGE', key, -request.steps, -1), ','))
end
return respond({ now = now, lists = lists })
