import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { stringify } from 'smol-toml';
import { beforeAll, expect, it } from 'vitest';
import { writeOnnx } from '../../scripts/onnx-writer.ts';
import { plus } from '../support/graphs.ts';
import { range } from '../support/loops.ts';
import { onCleanUp, signal } from '../support/processes.ts';
import { startSluice } from '../support/sluice.ts';
import { put, reload, statusOf } from './support.ts';

const keys = {
  admin: { secret: 'admin-0123456789abcdef', admin: true },
  /** Its jobs are accepted at once and start one by one, so they are still queued when the files change. */
  slow: { secret: 'slow-0123456789abcdef', rate: '4/s', burst: 1 },
};

const scorer = (read) => `
import os
def load():
    return float(open(os.path.join(os.path.dirname(__file__), ${read})).read())
def predict(weight, inputs):
    return [weight for _ in inputs]
`;

const copies = (...names) =>
  writeOnnx({
    inputs: [['x', 'float32', ['batch', 1]]],
    outputs: names.map((name) => [name, 'float32', ['batch', 1]]),
    nodes: names.map((name) => ['Identity', ['x'], [name]]),
  });

let sluice, admin;

beforeAll(async () => {
  sluice = await startSluice('serve', {
    config: {
      keys,
      slices: { count: 1 },
      models: { named: { source: './named.py' }, built: { source: './built.py' } },
    },
    graphs: { add: plus(1), twin: copies('y', 'z') },
    files: {
      'named.py': scorer('"weights.txt"'),
      'weights.txt': '1',
      'built.py': scorer('"part-%d.txt" % 7'),
      'part-7.txt': '1',
    },
  });
  admin = sluice.as(keys.admin.secret);
});

it('finishes pinned jobs on a graph that has been overwritten, even if its engine dies', async () => {
  const slow = sluice.as(keys.slow.secret);
  const { version } = await statusOf(admin, 'add');
  const pinned = await Promise.all(range(8).map(() => slow.create('add', { x: [0] }, {}, { version })));
  put(sluice, 'add.onnx', plus(2));
  for (const engine of sluice.pidsOf('engine.js')) signal(engine, 'SIGKILL');

  const seen = new Set();
  await sluice.until(async () => {
    const { body, headers } = await admin.predict('add', { x: [0] });
    seen.add(`${body.y} ${headers.get('sluice-version') === version ? 'old' : 'new'}`);
    return body.y?.[0] === 2 && headers.get('sluice-version') !== version;
  });
  expect([...seen].filter((answer) => !['1 old', '2 new'].includes(answer))).toEqual([]);
  for (const { body } of pinned)
    expect(await slow.finished(body.id)).toMatchObject({ version, output: { y: [1] } });
  await sluice.until(async () => (await admin.predict(`add/${version}`, { x: [0] })).status === 404);
});

it('gives a retry its job, though the version that it names has been replaced', async () => {
  const { version } = await statusOf(admin, 'add');
  const send = (key, fields, x = 0) =>
    admin.post('/v1/predictions', { input: { x: [x] }, ...fields }, { 'idempotency-key': key });
  const first = await send('first', { version });
  put(sluice, 'add.onnx', plus(3));
  await reload(admin);
  for (const fields of [{ version }, { model: 'add', version }])
    expect((await send('first', fields)).body.id).toBe(first.body.id);
  expect((await send('first', { version }, 1)).body.code).toBe('idempotency_key_reused');
  expect((await send('another', { version })).status).toBe(404);
});

it.each([
  ['named', 'weights.txt'],
  ['built', 'part-7.txt'],
])(
  'gives %s.py a new version when %s changes, and keeps the old engine for its jobs',
  async (model, file) => {
    const { version } = await statusOf(admin, model);
    const slow = sluice.as(keys.slow.secret);
    const pinned = await Promise.all(range(8).map(() => slow.create(model, {}, {}, { version })));
    put(sluice, file, '2');
    const outcome = await reload(admin);
    const { body, headers } = await admin.predict(model, {});
    expect([outcome.status, body]).toEqual(['succeeded', 2]);
    expect(headers.get('sluice-version')).toBe(outcome.hosts[0].models[model]);
    expect(headers.get('sluice-version')).not.toBe(version);
    for (const job of pinned) expect(await slow.finished(job.body.id)).toMatchObject({ version, output: 1 });
  },
);

it('does not let a restarted Python engine answer from changed files under the old version', async () => {
  const { version } = await statusOf(admin, 'named');
  put(sluice, 'weights.txt', '3');
  for (const engine of sluice.pidsOf('python')) signal(engine, 'SIGKILL');
  const { body, headers } = await admin.predict('named', {});
  expect(body).toBe(3);
  expect(headers.get('sluice-version')).not.toBe(version);
});

it('reports a lost output in the reload, in status and in the log', async () => {
  put(sluice, 'twin.onnx', copies('y'));
  expect((await reload(admin)).hosts[0].warnings).toEqual([
    expect.stringMatching(/^twin: .*has no output "z"/),
  ]);
  expect((await statusOf(admin, 'twin')).warning).toContain('has no output "z"');
  expect(sluice.output()).toMatch(/has no output \\"z/);
});

it('tells whoever asked that a reload failed, and why', async () => {
  const sound = readFileSync(join(sluice.folder, 'sluice.toml'));
  put(sluice, 'sluice.toml', `${sound}\n[queue\n`);
  const asked = await admin.post('/v1/admin/reload');
  expect([asked.status, asked.body.status]).toEqual([202, 'reloading']);
  const { body } = await admin.get(new URL(asked.headers.get('location')).pathname, { prefer: 'wait' });
  expect(body).toMatchObject({
    status: 'failed',
    hosts: [{ error: expect.stringContaining('sluice.toml') }],
  });
  expect((await admin.get('/v1/status')).body.reloads).toMatchObject([{ status: 'failed' }]);

  put(sluice, 'sluice.toml', sound);
  put(sluice, 'twin.onnx', copies('y').subarray(0, 30));
  expect((await reload(admin)).hosts[0].error).toMatch(/^twin: Version \w+ was turned down/);
  put(sluice, 'twin.onnx', copies('y'));
  expect((await reload(admin)).status).toBe('succeeded');
});

it('keeps every upstream online while one of them is changed', async () => {
  const mock = createServer((request, response) => response.end(request.headers['x-edition']));
  await once(mock.listen(0, '127.0.0.1'), 'listening');
  onCleanUp(() => mock.close().closeAllConnections());
  const url = `http://127.0.0.1:${mock.address().port}`;
  const upstreams = (edition) => ({ steady: { url }, changed: { url, headers: { 'x-edition': edition } } });
  const relay = await startSluice('serve', { config: { upstreams: upstreams('first') } });

  put(relay, 'sluice.toml', stringify({ upstreams: upstreams('second') }));
  let outcome;
  reload(relay).then((body) => {
    outcome = body;
  });
  const states = new Set();
  for (let n = 0; !outcome && n < 100_000; n++)
    for (const { state } of (await relay.get('/v1/status')).body.upstreams) states.add(state);
  expect([outcome.status, ...states]).toEqual(['succeeded', 'ready']);
  await relay.until(async () => (await relay.get('/relay/changed/which')).text === 'second');
});
