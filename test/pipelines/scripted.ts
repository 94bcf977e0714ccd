// A pipeline that does what its input says.
import { existsSync, writeFileSync } from 'node:fs';

const scripts = {
  async chain({ n, gate }, { call }) {
    const [a, b] = await Promise.all([call('echo', { n, step: 'a' }), call('echo', { n, step: 'b' })]);
    const last = await call('echo', { n, step: `${a.step}${b.step}`, gate });
    return `${last.n} ${last.step}`;
  },
  call: ({ name, input }, { call }) => call(name, input),
  attempt: ({ name, input }, { call }) =>
    call(name, input).catch(({ code, reply }) => ({ code, status: reply?.status })),
  all: ({ name, inputs }, { call }) => Promise.all(inputs.map((input) => call(name, input))),
  async recurse({ levels }, { call }) {
    return levels === 1 ? 1 : 1 + (await call('narrow', { do: 'recurse', levels: levels - 1 }));
  },
  forget: (_, { call }) => ({ result: call('echo', {}) }),
  refuse(_, { invalidInput }) {
    throw invalidInput('Send something else.');
  },
  throw() {
    throw new Error('out of cheese');
  },
  stray: () =>
    new Promise(() =>
      setTimeout(() => {
        throw new Error('from a timer');
      }),
    ),
  hang: () => new Promise(() => {}),
  async spin(_, { call }) {
    await call('flow', { do: 'nothing' }).catch(() => {});
    for (;;);
  },
  hoard() {
    for (const kept = []; ; ) kept.push(Buffer.alloc(2 ** 20, 1));
  },
  /** Ends its runner the first time only. */
  async stumble({ mark, input }, { call }) {
    if (existsSync(mark)) return call('echo', input);
    writeFileSync(mark, '');
    process.exit(1);
  },
  exit: () => process.exit(3),
  crash: () => process.kill(process.pid, 'SIGSEGV') && new Promise(() => {}),
  nothing() {},
};

export default (input, context) =>
  input instanceof Uint8Array ? { bytes: input.length } : scripts[input.do](input, context);
