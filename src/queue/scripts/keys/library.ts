import account from './account.lua';
import limits from './limits.lua';
import meters from './meters.lua';
import usage from './usage.lua';

/** Keys' part of every script. Lua allows a function 200 locals, so only these and `account` leave the block. */
export const keysLibrary = [
  'local keyLimits, addUsage = {}',
  'do',
  meters,
  limits,
  usage,
  account,
  'end',
].join('\n');
