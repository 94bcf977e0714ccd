import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { ran } from '../cli/support.ts';
import { tinyPerceptron } from '../support/graphs.ts';
import { startSluice } from '../support/sluice.ts';
import { floats, linear, noise, relativeError, weight } from './support.ts';

test('an int8 model batches, shows its agreement, follows its files, and outlives a new version that is refused', async () => {
  const sluice = await startSluice('serve', {
    graphs: { exact: linear(), quick: linear() },
    config: { slices: { count: 1 }, models: { quick: { precision: 'int8' } } },
  });
  const statusOf = async (model) =>
    (await sluice.get('/v1/status')).body.models.find(({ name }) => name === model);
  const answerOf = async (model) =>
    floats([48], (await sluice.predict(model, { x: [...noise([64])] })).body.y);

  const error = relativeError(await answerOf('exact'), await answerOf('quick'));
  expect(error).toBeGreaterThan(1e-4);
  expect(error).toBeLessThan(0.02);
  expect(await statusOf('exact')).toMatchObject({ precision: null, agreement: null });
  await sluice.until(async () => (await statusOf('quick')).max_batch > 1);
  const { version, ...status } = await statusOf('quick');
  expect(status).toMatchObject({ precision: 'int8', agreement: { measure: 'value', samples: 4 } });
  const { stdout } = await ran(['status', '--url', `http://127.0.0.1:${sluice.port}`]);
  expect(stdout).toContain(`Runs in int8: value agreement ${status.agreement.mean}`);
  expect(sluice.pidsOf('derive.js')).toEqual([]);

  writeFileSync(join(sluice.folder, 'quick.onnx'), linear(weight('w', [64, 48], 2)));
  await sluice.until(async () => (await statusOf('quick')).version !== version);
  const newAnswer = await answerOf('quick');
  expect(relativeError(await answerOf('exact'), newAnswer)).toBeGreaterThan(0.5);

  writeFileSync(join(sluice.folder, 'quick.onnx'), tinyPerceptron());
  await sluice.until(async () => (await statusOf('quick')).error?.includes('nothing for int8 to quantise'));
  expect(await answerOf('quick')).toEqual(newAnswer);
});
