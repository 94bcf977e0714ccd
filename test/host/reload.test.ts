import { once } from 'node:events';
import { appendFileSync, mkdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { dirname, join } from 'node:path';
import { stringify } from 'smol-toml';
import { beforeAll, expect, test } from 'vitest';
import { plus } from '../support/graphs.ts';
import { onCleanUp, signal } from '../support/processes.ts';
import { startSluice } from '../support/sluice.ts';

let sluice;

beforeAll(async () => {
  sluice = await startSluice('serve', {
    config: { models_dir: 'models', slices: { count: 1 } },
    files: { 'models/add/2/model.onnx': plus(2), 'models/add/9/model.onnx': plus(9), 'models/README.md': '' },
  });
});

function put(path, contents) {
  mkdirSync(dirname(join(sluice.folder, path)), { recursive: true });
  writeFileSync(join(sluice.folder, path), contents);
}

const reload = () => signal(sluice.pid, 'SIGHUP');
const added = async (model = 'add') => (await sluice.predict(model, { x: [0] })).body.y?.[0];
const standing = async (model = 'add') =>
  (await sluice.get('/v1/status')).body.models.find(({ name }) => name === model);

test('a new version takes over under load, and no request fails', async () => {
  const answers = [];
  const deadline = Date.now() + 60_000;
  async function callUntilNew() {
    for (let y; y !== 10 && Date.now() < deadline; ) {
      const { body } = await sluice.create('add', { x: [0] }, { prefer: 'wait' });
      y = body.output?.y[0];
      answers.push(`${body.status} ${y} ${body.version}`);
    }
  }
  const callers = Promise.all([callUntilNew(), callUntilNew(), callUntilNew()]);
  await sluice.until(() => answers.length > 0);
  put('models/add/10/model.onnx', plus(10));
  reload();
  await callers;

  const kinds = [...new Set(answers)].map((answer) => answer.split(' '));
  expect(kinds.map(([status, y]) => `${status} ${y}`)).toEqual(['succeeded 9', 'succeeded 10']);
  expect(kinds[0][2]).not.toBe(kinds[1][2]);
});

test('a bad version leaves the old one serving, even in a slice that restarts', async () => {
  put('models/add/11/model.onnx', plus(11).subarray(0, 40));
  reload();
  await sluice.until(async () => (await standing()).error);
  expect(await standing()).toMatchObject({ state: 'ready', error: expect.stringContaining('model.onnx') });
  expect(await added()).toBe(10);

  signal(sluice.pidsOf('consumer.js')[0], 'SIGKILL');
  expect(await added()).toBe(10);

  // A file that is overwritten needs no signal.
  put('models/add/11/model.onnx', plus(11));
  await sluice.until(async () => (await added()) === 11 && !(await standing()).error);
});

test('settings with a mistake change nothing', async () => {
  const file = join(sluice.folder, 'sluice.toml');
  const sound = readFileSync(file);
  appendFileSync(file, '\n[queue]\nmax_byte = "1GB"\n');
  reload();
  await sluice.until(() => /reload was refused.*max_bytes/.test(sluice.output()));
  expect(await added()).toBe(11);

  writeFileSync(file, `${sound}\n[queue]\nmax_bytes = "1GB"\n`);
  reload();
  await sluice.until(() => sluice.output().includes('Changes to [queue] need a restart'));
});

test('models come and go, and one whose files arrive late is picked up unaided', async () => {
  put('models/Extra.onnx', plus(5));
  put('models/late/notes.txt', '');
  reload();
  await sluice.until(async () => (await added('extra')) === 5);
  await sluice.until(async () => (await standing('late')).state === 'failed');
  expect((await standing('late')).error).toContain('has no .onnx file');
  const refusal = await sluice.predict('late', { x: [0] });
  expect(refusal.text).toContain('has no .onnx file');
  expect(refusal.text).not.toContain(sluice.folder);

  put('models/late/model.onnx', plus(6));
  await sluice.until(async () => (await added('late')) === 6);

  const [consumer] = sluice.pidsOf('consumer.js');
  signal(consumer, 'SIGSTOP');
  const { body: stranded } = await sluice.create('extra', { x: [0] });
  rmSync(join(sluice.folder, 'models/Extra.onnx'));
  reload();
  await sluice.until(async () => (await sluice.create('extra', { x: [0] })).status === 404);
  signal(consumer, 'SIGKILL');
  expect(await sluice.finished(stranded.id)).toMatchObject({ status: 'failed', code: 'model_not_found' });
});

test('an upstream is added, then changed', async () => {
  const mock = createServer((request, response) => response.end(request.headers['x-edition']));
  await once(mock.listen(0, '127.0.0.1'), 'listening');
  onCleanUp(() => mock.close().closeAllConnections());
  const sound = readFileSync(join(sluice.folder, 'sluice.toml'));

  for (const edition of ['first', 'second']) {
    const vendor = { url: `http://127.0.0.1:${mock.address().port}`, headers: { 'x-edition': edition } };
    put('sluice.toml', `${sound}\n${stringify({ upstreams: { vendor } })}`);
    reload();
    await sluice.until(async () => (await sluice.get('/relay/vendor/which')).text === edition);
  }
  await sluice.until(() => sluice.pidsOf('relay.js').length === 1);
});
