import { expect, test } from 'vitest';
import { UploadBudget } from '../../src/core/upload-budget.ts';

const MiB = 2 ** 20;

function budgetOf(maxMiB) {
  const budget = new UploadBudget(maxMiB * MiB);
  const holders = {};
  const granted = [];
  return {
    granted,
    /** A name's first letter is its key. */
    ask(name, size) {
      holders[name] ??= { owner: name[0], bytes: 0 };
      budget.ask(holders[name], size * MiB, () => granted.push(name));
    },
    end: (name) => budget.giveBack(holders[name], Infinity),
  };
}

test('large bodies share three quarters, in order, and a medium one passes them', () => {
  const { ask, end, granted } = budgetOf(16);
  for (const [name, size] of Object.entries({ a1: 8, a2: 8, a3: 3, a4: 2 })) ask(name, size);
  expect(granted).toEqual(['a1', 'a4']);
  end('a1');
  expect(granted).toEqual(['a1', 'a4', 'a2']);
  end('a4');
  expect(granted).toEqual(['a1', 'a4', 'a2', 'a3']);
});

test('medium bodies keep to the bound, and one that gave up gets no turn', () => {
  const { ask, end, granted } = budgetOf(4);
  for (const name of ['a1', 'a2', 'a3', 'a4']) ask(name, 2);
  end('a3');
  expect(granted).toEqual(['a1', 'a2']);
  end('a1');
  expect(granted).toEqual(['a1', 'a2', 'a4']);
});

test('the key that holds least goes next', () => {
  const { ask, end, granted } = budgetOf(16);
  for (const name of ['a1', 'a2', 'a3', 'b1']) ask(name, 6);
  end('a1');
  expect(granted).toEqual(['a1', 'a2', 'b1']);
});

test('a body above the bound goes alone, and holders that all need more do not deadlock', () => {
  const { ask, end, granted } = budgetOf(16);
  for (const [name, size] of Object.entries({ a1: 30, a2: 6, a3: 6 })) ask(name, size);
  expect(granted.splice(0)).toEqual(['a1']);
  end('a1');
  ask('a2', 6);
  expect(granted.splice(0)).toEqual(['a2', 'a3']);
  ask('a3', 6);
  expect(granted).toEqual(['a2']);
});
