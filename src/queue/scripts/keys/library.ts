import account from './account.lua';
import limits from './limits.lua';
import meters from './meters.lua';
import usage from './usage.lua';

/**
 * Keys' part of every script. Defining a function costs each run, so `keyLimits` is filled on its first use.
 * Lua allows a function 200 locals, so the rest are kept in a block.
 */
export const keysLibrary = `
local keyLimits = setmetatable({}, { __index = function(keyLimits, name)
${meters}
${limits}
return rawget(keyLimits, name)
end })

local addUsage
do
${usage}
${account}
end`;
