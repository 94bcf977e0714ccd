import { expect } from 'vitest';
import { identity } from '../support/graphs.ts';

/** Doubles `x` on the way in. `before` and `after` name a misdeed for `prepare` and for `finish`. */
const handler = `
import type { Handler } from 'sluice/handler';
import { misdeeds } from './misdeeds';

enum Unit { Metres = 'm' }
let factor: number;

export default {
  example: { x: [1, 2] },
  load({ options }) { factor = options.factor; },
  async prepare(input, context) {
    if (input instanceof Uint8Array) input = { x: [...input] };
    const tensors = { x: { shape: [1, input.x.length], data: Float32Array.from(input.x, (x) => x * factor) } };
    return (await misdeeds[input.before]?.(context)) ?? { tensors, state: { after: input.after, tag: input.tag } };
  },
  async finish({ y }, { after, tag }, context) {
    await misdeeds[after]?.(context);
    return { y: y.data, unit: Unit.Metres, tag };
  },
} satisfies Handler;
`;

const misdeeds = `
import { spawnSync } from 'node:child_process';
import { word } from 'a-package';
const feeding = (tensors) => () => ({ tensors });
export const misdeeds: Record<string, Function> = {
  throws() { throw new TypeError('no such luck'); },
  blames({ invalidInput }) { throw invalidInput('x is too shy'); },
  prints() { console.log(word); },
  hangs: () => new Promise(() => {}),
  spins() { for (;;); },
  blocks() { spawnSync(process.execPath, ['-e', 'setInterval(() => process.ppid === ' + process.pid + ' || process.exit(), 50)']); },
  exits() { process.exit(3); },
  segfaults: () => new Promise(() => process.kill(process.pid, 'SIGSEGV')),
  throwsLater: () => new Promise(() => setTimeout(() => { throw new Error('stray'); })),
  fillsHeap: () => new Promise(() => { globalThis.kept = new Array(3e7).fill(0.5); }),
  fillsBuffers: () => new Promise(() => { globalThis.kept = Buffer.alloc(250e6, 1); }),
  wrongName: feeding({ xx: { shape: [1, 1], data: [1] } }),
  missing: feeding({}),
  wrongType: feeding({ x: { shape: [1, 1], data: Int32Array.of(1) } }),
  wrongRank: feeding({ x: { shape: [1], data: [1] } }),
  wrongLength: feeding({ x: { shape: [1, 3], data: [1] } }),
  wrongValue: feeding({ x: { shape: [1, 1], data: ['one'] } }),
  noTensors: () => ({}),
};
`;

export const files = {
  'handler.ts': handler,
  'misdeeds.ts': misdeeds,
  'node_modules/a-package/package.json': '{"type": "module", "exports": "./index.js"}',
  'node_modules/a-package/index.js': "export const word = await Promise.resolve('printed from a package');",
  'identity.onnx': identity(),
};

export const modelWith = (settings = {}) => ({
  source: './identity.onnx',
  handler: './handler.ts',
  options: { factor: 2 },
  ...settings,
});

/** Sends one misdeed among twenty sound inputs. Returns its error. */
export async function expectToFailAlone(sluice, model, misdeed, reason) {
  const consumers = sluice.pidsOf('consumer.js');
  const inputs = Array.from({ length: 21 }, (_, tag) => ({ x: [tag], tag, ...(tag === 7 && misdeed) }));
  const created = await Promise.all(inputs.map((input) => sluice.create(model, input)));
  const predictions = await Promise.all(created.map(({ body }) => sluice.finished(body.id)));
  const [culprit] = predictions.splice(7, 1);
  expect(culprit).toMatchObject({
    status: 'failed',
    code: 'handler_failed',
    error: expect.stringMatching(reason),
  });
  expect(predictions.map(({ output, error }) => output ?? error)).toEqual(
    inputs.toSpliced(7, 1).map(({ tag }) => ({ y: [2 * tag], unit: 'm', tag })),
  );
  expect(consumers).toHaveLength(1);
  expect(sluice.pidsOf('consumer.js')).toEqual(consumers);
  return culprit.error;
}
