import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { encodeFrame } from '../../src/core/tensor/frame.ts';
import { frameReader } from '../../src/ipc/frames.ts';
import { publicMessage } from '../../workers/engine/failures.ts';
import { outputLogger } from '../../workers/engine/output.ts';
import { explainDeath } from '../../workers/process/death.ts';

test('frames are read whole however the stream is cut', () => {
  const bodies = fc.array(fc.uint8Array({ maxLength: 200 }), { maxLength: 5 });
  const cuts = fc.array(fc.integer({ min: 1, max: 150 }), { minLength: 1 });
  fc.assert(
    fc.property(bodies, cuts, (contents, sizes) => {
      const frames = contents.map((bytes) =>
        encodeFrame({ x: { type: 'uint8', shape: [bytes.length], bytes } }),
      );
      const stream = Buffer.concat(frames);
      const read = [];
      const feed = frameReader((frame) => read.push(frame));
      for (let at = 0, turn = 0; at < stream.length; turn++) {
        const end = at + sizes[turn % sizes.length];
        feed(stream.subarray(at, end));
        at = end;
      }
      expect(read).toEqual(frames);
    }),
    { seed: 1 },
  );
});

test.each([
  ["No such file: '/srv/my models/a/b.txt'", "No such file: 'a/b.txt'"],
  ['cannot open /usr/lib/x/libfoo.so: gone', 'cannot open libfoo.so: gone'],
  [
    'failed:/src/ort/reshape_helper.h:47 ns::Helper::Helper(const ns::Shape&, bool) size != 0',
    'failed:size != 0',
  ],
  ['Error: utils.cc:461 Validate The path\n is bad', 'Error: The path is bad'],
  ['3/4 of km/h/s, see https://example.com/a/b', '3/4 of km/h/s, see https://example.com/a/b'],
  ['path:/home/me/secret/x.bin', 'path:x.bin'],
])('a public message has no folders or source lines: %s', (message, expected) => {
  expect(publicMessage(message, ['/srv/my models'])).toBe(expected);
});

test('a flood of output is cut with one warning, and logging resumes', () => {
  const logged = { info: 0, warn: 0 };
  let now = 5000;
  const write = outputLogger({ info: () => logged.info++, warn: () => logged.warn++ }, {}, () => now);
  for (let line = 0; line < 10_000; line++) write('noise');
  now += 1000;
  write('news');
  expect(logged).toEqual({ info: 2001, warn: 1 });
});

describe('explainDeath', () => {
  const GiB = 2 ** 30;
  const death = { at: 1, process: 'engine', model: 'de', phase: 'loading', exitCode: null, stderr: [] };
  const killed = { ...death, signal: 'SIGKILL', peakMemoryBytes: 1.9 * GiB, cgroupMemoryBytes: 2 * GiB };

  test("the kernel's kill gives the model, phase, signal and memory against the cgroup's limit", () => {
    expect(explainDeath({ ...killed, oomKilled: true, memoryLimitBytes: 8 * GiB })).toMatchObject({
      cause:
        'The engine of "de" ran out of memory while loading, and the kernel killed it (SIGKILL). ' +
        "It was seen to reach 1.9 GiB, against the container's limit of 2 GiB.",
      fix: expect.stringMatching(/^Give the container more memory/),
      memoryLimitBytes: 2 * GiB,
    });
  });

  test.each([
    [{ ...killed, oomKilled: false }, /from outside.*counted no out-of-memory kill/],
    [killed, /from outside.*usual sender/],
    [{ ...killed, oomKilled: true, killedFor: { why: 'silence', ms: 30_000 } }, /hung.*30 s of silence/],
    [{ ...death, signal: 'SIGABRT', stderr: ["throwing 'std::bad_alloc'"] }, /ran out of memory/],
    [{ ...death, signal: 'SIGSEGV', stderr: ['MemoryError'] }, /segmentation fault/],
    [{ ...death, signal: 'SIGILL' }, /another CPU/],
    [{ ...death, signal: null, spawnError: 'EMFILE' }, /could not be started \(EMFILE\)/],
    [{ ...death, signal: null, exitCode: 0 }, /exited with code 0.*printed nothing/],
  ])('case %#', (observed, expected) => {
    const { cause, fix } = explainDeath(observed);
    expect(`${cause} ${fix}`).toMatch(expected);
  });
});
