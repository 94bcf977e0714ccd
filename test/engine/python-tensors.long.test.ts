import { readFileSync } from 'node:fs';
import { beforeAll, expect, test } from 'vitest';
import { tensorOf, valuesOf } from '../../src/core/tensor/tensor.ts';
import { pythonWith } from '../support/python.ts';
import { startSluice } from '../support/sluice.ts';
import { edgeFeeds, engineOf } from './support.ts';

let settings;
beforeAll(async () => {
  settings = { python: await pythonWith('numpy') };
});

test('every data type comes back bit for bit', async () => {
  const types = JSON.stringify(Object.keys(edgeFeeds));
  const source = `
INPUTS = OUTPUTS = {name: (name, ["batch", None]) for name in ${types}}
def predict(inputs):
    assert all(array.flags.writeable and array.flags.aligned for array in inputs.values())
    return inputs
`;
  const engine = await engineOf(source, { settings });
  expect(engine.takesJson).toBe(false);
  expect(engine.signature.outputs[0]).toEqual({ name: 'bool', type: 'bool', shape: ['batch', ''] });
  expect(await engine.run(edgeFeeds)).toEqual(edgeFeeds);
});

test('an output is cast to its type, unless that would change it', async () => {
  const source = `
import numpy as np
INPUTS = {"case": ("int32", [])}
OUTPUTS = {"y": ("uint8", ["batch", 2])}
CASES = [
    np.array([[1, 3], [2, 4]]).T,
    np.array([[1, 9, 2, 9]], "uint8")[:, ::2],
    np.zeros((0, 2)),
    [[300, 1]],
    [[1.5, 1]],
    [[1, 2, 3]],
]
def predict(inputs):
    return {"y": CASES[inputs["case"]]} if inputs["case"] < len(CASES) else {}
`;
  const engine = await engineOf(source, { settings });
  const run = async (which) => [
    ...valuesOf('uint8', (await engine.run({ case: tensorOf('int32', [], Int32Array.of(which)) })).y),
  ];
  expect(await run(0)).toEqual([1, 2, 3, 4]);
  expect(await run(1)).toEqual([1, 2]);
  expect(await run(2)).toEqual([]);
  await expect(run(3)).rejects.toThrow('uint8 cannot hold');
  await expect(run(4)).rejects.toThrow('uint8 cannot hold');
  await expect(run(5)).rejects.toThrow('has the shape [1, 3]');
  await expect(run(6)).rejects.toThrow('a dict with "y"');
});

test('the two models in the manual answer as it says', async () => {
  const manual = readFileSync(new URL('../../docs/custom-code.md', import.meta.url), 'utf8');
  const [shout, norm] = [...manual.matchAll(/```python\n(.*?)```/gs)].map(([, source]) => source);
  const models = {
    shout: { source: './shout.py', options: { suffix: '!' } },
    norm: { source: './norm.py', ...settings },
  };
  const files = { 'shout.py': shout, 'norm.py': norm };
  const sluice = await startSluice('serve', { files, config: { slices: { count: 1 }, models } });
  expect((await sluice.predict('shout', { text: 'hi' })).body).toBe('HI!');
  expect((await sluice.predict('norm', { x: [[3, 4, 0, 0]] })).body).toEqual({ norm: [5] });
  expect((await sluice.predict('norm', { x: [3, 4] })).body).toMatchObject({ code: 'invalid_input' });
});
