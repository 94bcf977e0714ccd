import { expect, test } from 'vitest';
import { withoutUnusedFunctions } from '../../src/queue/scripts/prune.ts';

test('a script keeps the functions that it reaches, through others too, and no more', () => {
  const lua = `local function leaf() return 1 end
local function onlyForUnused() return 2 end
local function unused()
  if true then return onlyForUnused() end
  return unused()
end
local total = 0
local function branch()
  -- unused is only named here.
  for i = 1, 2 do
    total = total + leaf()
  end
end
local function passedOn() return 3 end
local calls = { passedOn }
return branch()`;
  const pruned = withoutUnusedFunctions(lua);
  expect(pruned.match(/(?<=^local function )\w+/gm)).toEqual(['leaf', 'branch', 'passedOn']);
  expect(pruned).toContain('\nlocal total = 0\n');
  expect(pruned).toContain('    total = total + leaf()\n  end\nend\n');
});
