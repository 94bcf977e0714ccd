-- Adds the usage of calls that never went through Redis.
-- Request: { rows: [{ owner, target, measures }] }. Result: true.

proceedIfFull()
for _, row in ipairs(request.rows) do addUsage(row.owner, row.target, nil, row.measures) end
return respond(true)
