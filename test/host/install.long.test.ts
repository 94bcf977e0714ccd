// Sluice as a newcomer gets it: the committed tree, on a machine with no Redis.
import { execFile } from 'node:child_process';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { beforeAll, expect, test } from 'vitest';
import { clientOf } from '../support/client.ts';
import { plus } from '../support/graphs.ts';
import { descendantsOf, folderWith, freePort, isAlive, launch, root } from '../support/processes.ts';
import { pathWithout, printedCurl } from './support.ts';

let env;
let clone;

const run = async (cwd, program, args, extra) =>
  (await promisify(execFile)(program, args, { cwd, env: { ...env, ...extra } })).stdout;

async function freshClone() {
  const folder = folderWith();
  await run(folder, 'git', ['clone', '--quiet', root, '.']);
  return folder;
}

beforeAll(async () => {
  const PATH = pathWithout(['redis-server', 'valkey-server']);
  env = { ...process.env, PATH, XDG_CACHE_HOME: folderWith(), REDIS_URL: '' };
  clone = await freshClone();
});

async function npmStart(extra) {
  const PORT = String(await freePort());
  const sluice = launch('npm', ['start'], {
    cwd: clone,
    env: { ...env, PORT, HF_HOME: folderWith(), ...extra },
  });
  return { ...sluice, ...clientOf(`http://127.0.0.1:${PORT}`) };
}

test('`npm start` alone serves embeddings, and prints a curl line for them', async () => {
  const sluice = await npmStart();
  expect(await printedCurl(sluice, 400_000)).toHaveLength(384);
  const children = descendantsOf(sluice.pid);
  expect(await sluice.stop()).toBe(0);
  expect(children.filter(isAlive)).toEqual([]);
  expect(await run(clone, 'git', ['status', '--porcelain'])).toBe('');
});

test('with no hub, it serves the tiny model and says what became of the other', async () => {
  const sluice = await npmStart({ HF_HUB_OFFLINE: '1' });
  expect(await printedCurl(sluice, 400_000)).toHaveProperty('y');
  expect(sluice.output()).toMatch(/embed: failed: .*HF_HUB_OFFLINE/);
  await sluice.stop();
});

async function tarball() {
  await run(clone, 'node', ['scripts/setup.mjs']);
  const folder = folderWith();
  const name = await run(clone, 'npm', ['pack', '--silent', '--pack-destination', folder]);
  return join(folder, name.trim());
}

test.each([
  ['npm pack', tarball],
  ['a git URL', () => `git+file://${clone}`],
])('installed from %s, `sluice serve model.onnx` answers', async (_, specifier) => {
  const cwd = folderWith({ 'package.json': '{}', 'model.onnx': plus(1) });
  const install = ['install', '--no-audit', '--no-fund', await specifier()];
  await run(cwd, 'npm', install, { ONNXRUNTIME_NODE_INSTALL: 'skip' });

  const port = await freePort();
  const sluice = launch(join(cwd, 'node_modules/.bin/sluice'), ['serve', 'model.onnx', '--port', port], {
    cwd,
    env,
  });
  await printedCurl(sluice);
  const { body } = await clientOf(`http://127.0.0.1:${port}`).predict('model', { x: [1, 2] });
  expect(body).toEqual({ y: [2, 3] });
  expect(await sluice.stop()).toBe(0);
});
