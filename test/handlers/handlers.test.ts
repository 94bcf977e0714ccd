import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { beforeAll, expect, test } from 'vitest';
import { identity } from '../support/graphs.ts';
import { startSluice } from '../support/sluice.ts';
import { expectToFailAlone, files, modelWith } from './support.ts';

const commonJs = `
const { basename } = require('node:path');
module.exports = {
  prepare: (input) => ({ tensors: { x: { shape: [1, input.length], data: input } } }),
  finish: ({ y }) => ({ y: y.data, kind: y.data.constructor.name, file: basename(__filename) }),
};`;

const types = [
  ['int64', '[9007199254740993,-1]', 'BigInt64Array'],
  ['float16', '[0.5,-2]', 'Float32Array'],
  ['string', '["é",""]', 'Array'],
];

let sluice;
beforeAll(async () => {
  const echoes = types.map(([type]) => [type, { handler: './echo.cjs' }]);
  sluice = await startSluice('serve', {
    files: { ...files, 'echo.cjs': commonJs },
    graphs: Object.fromEntries(types.map(([type]) => [type, identity(type)])),
    config: {
      slices: { count: 1 },
      models: { double: modelWith({ handler_memory: '200MiB' }), ...Object.fromEntries(echoes) },
    },
  });
});

test('each caller gets its own rows and its own state', async () => {
  const tags = Array.from({ length: 100 }, (_, tag) => tag);
  const replies = await Promise.all(tags.map((tag) => sluice.predict('double', { x: [tag, 1], tag })));
  expect(replies.map(({ body }) => body)).toEqual(tags.map((tag) => ({ y: [2 * tag, 2], unit: 'm', tag })));
});

test('a body that is not JSON arrives as bytes', async () => {
  const headers = { 'content-type': 'application/octet-stream' };
  expect((await sluice.predict('double', Uint8Array.of(255, 1), headers)).body.y).toEqual([510, 2]);
});

test.each(types)('%s passes exactly through a CommonJS handler', async (type, values, kind) => {
  const { text } = await sluice.predict(type, values, { 'content-type': 'application/json' });
  expect(text).toBe(`{"y":${values},"kind":"${kind}","file":"echo.cjs"}`);
});

test("the handler's example is published", async () => {
  const { body } = await sluice.get('/v1/models');
  expect(body.data.find(({ name }) => name === 'double').example).toEqual({ x: [1, 2] });
});

test('what a hook prints goes to the log', async () => {
  expect((await sluice.predict('double', { x: [1], before: 'prints' })).status).toBe(200);
  await sluice.until(() => sluice.output().includes('printed from a package'));
});

test.each(['before', 'after'])(
  'a hook that throws %s the run fails alone, and its stack is logged',
  async (when) => {
    const error = await expectToFailAlone(sluice, 'double', { [when]: 'throws' }, /no such luck/);
    expect(error).not.toContain('misdeeds.ts');
    await sluice.until(() => sluice.output().includes(`${sluice.folder}/misdeeds.ts:6:`));
  },
);

test('a hook can blame the input', async () => {
  const { status, body } = await sluice.predict('double', { x: [1], before: 'blames' });
  expect([status, body.code, body.detail]).toEqual([422, 'invalid_input', 'x is too shy']);
});

test.each([
  ['wrongName', /tensors.xx: .* Did you mean "x"/],
  ['missing', /tensors.x: expected float32 .* got nothing/],
  ['wrongType', /must be a Float32Array/],
  ['wrongRank', /expected float32 of shape \[batch, width\], got float32 of shape \[1\]/],
  ['wrongLength', /1 values do not fill the shape \[1, 3\]/],
  ['wrongValue', /tensors.x\[0\]: expected a number/],
  ['noTensors', /must return \{ tensors, state \}/],
])("tensors that do not fit the model are the handler's fault: %s", async (before, reason) => {
  await expectToFailAlone(sluice, 'double', { before }, reason);
});

test.each([
  [{ before: 'exits' }, /prepare hook ended its process with exit code 3/],
  [{ after: 'exits' }, /finish hook ended its process with exit code 3/],
  [{ before: 'fillsBuffers' }, /ran out of memory.*handler_memory of 200 MiB/],
])('%j fails alone, and costs no consumer', async (misdeed, reason) => {
  await expectToFailAlone(sluice, 'double', misdeed, reason);
});

test('a restart runs the version that was loaded, whatever the file now holds', async () => {
  writeFileSync(join(sluice.folder, 'handler.ts'), 'half an edit (');
  await expectToFailAlone(sluice, 'double', { before: 'exits' }, /exit code 3/);
});
