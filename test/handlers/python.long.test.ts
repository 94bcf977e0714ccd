import { expect, test } from 'vitest';
import { pythonWith } from '../support/python.ts';
import { startSluice } from '../support/sluice.ts';
import { expectToFailAlone, files, modelWith } from './support.ts';

const tensors = `
INPUTS = {"x": ("float32", ["batch", "width"])}
OUTPUTS = {"y": ("float32", ["batch", "width"])}
def predict(inputs): return {"y": inputs["x"]}
`;

test('a handler works over a Python model that takes tensors, and is refused over one that takes JSON', async () => {
  const python = await pythonWith('numpy');
  const sluice = await startSluice('serve', {
    ready: false,
    files: { ...files, 'tensors.py': tensors, 'values.py': 'def predict(inputs): return inputs' },
    config: {
      slices: { count: 1 },
      models: {
        tensors: modelWith({ source: './tensors.py', python }),
        values: modelWith({ source: './values.py', python }),
      },
    },
  });
  await sluice.until(async () => (await sluice.predict('tensors', { x: [1] })).status === 200);
  await expectToFailAlone(sluice, 'tensors', { after: 'exits' }, /exit code 3/);
  expect((await sluice.predict('values', { x: [1] })).body.detail).toMatch(/Declare INPUTS and OUTPUTS/);
});
