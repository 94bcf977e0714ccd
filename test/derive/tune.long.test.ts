import { readdirSync } from 'node:fs';
import { expect, test } from 'vitest';
import { ran } from '../cli/support.ts';
import { tinyPerceptron } from '../support/graphs.ts';
import { folderWith } from '../support/processes.ts';
import { linear } from './support.ts';

test.each([
  [
    'what int8 gains and costs',
    linear(),
    /serves \d+\.\d\d × as many requests.*\nThe cost: value agreement 0\.9/,
  ],
  [
    'why int8 is not to be had',
    tinyPerceptron(),
    /int8 could not be compared: .*nothing for int8 to quantise/,
  ],
])('tune says %s, and leaves no file behind', async (_, graph, expected) => {
  const [cwd, TMPDIR] = [folderWith({ 'm.onnx': graph }), folderWith()];
  const { code, stdout, stderr } = await ran(['tune', 'm.onnx', '--duration', '200ms', '--rounds', '1'], {
    cwd,
    env: { TMPDIR },
  });
  expect(stdout, stderr).toMatch(expected);
  expect([code, readdirSync(cwd), readdirSync(TMPDIR)]).toEqual([0, ['m.onnx'], []]);
});
