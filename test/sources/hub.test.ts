import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { existsSync, readdirSync, readFileSync, readlinkSync, rmSync, statSync, truncateSync } from 'node:fs';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { expect, it } from 'vitest';
import { SetupError } from '../../src/core/errors.ts';
import { plus } from '../support/graphs.ts';
import { resolved, silentLog } from '../support/hub.ts';
import { folderWith, launch, onCleanUp, root, until } from '../support/processes.ts';
import { json, withExternalData } from './files.ts';
import { startHub } from './mock-hub.ts';

// Each has a hub of its own, and several wait out retries.
const test = it.concurrent;
const big = randomBytes(600_000);
const converted = (card) => ({
  'README.md': `---\n${card}\n---\n`,
  'config.json': json({ architectures: ['BertModel'] }),
  'tokenizer.json': '{}',
  'onnx/model.onnx': plus(1),
  'onnx/model_quantized.onnx': plus(2),
});
const original = {
  'config.json': '{}',
  'modules.json': '[]',
  '1_Pooling/config.json': '{}',
  'model.safetensors': 'weights',
};

async function hubWith(files, others) {
  const hub = await startHub({ 'acme/net': files, ...others });
  const warnings = [];
  const log = { ...silentLog, warn: (fields) => warnings.push(fields.cause) };
  const get = ({ env, settings, ...options } = {}) =>
    resolved(
      { source: 'hf:acme/net', ...settings },
      { environment: { ...hub.environment, ...env }, log, ...options },
    );
  const blobs = join(hub.cache, 'models--acme--net/blobs');
  const heldBytes = () => readdirSync(blobs).reduce((sum, name) => sum + statSync(join(blobs, name)).size, 0);
  return Object.assign(hub, { get, warnings, blobs, heldBytes });
}
const offline = { env: { HF_HUB_OFFLINE: '1' } };

test('it downloads only what it reads, into the standard layout', async () => {
  const files = { ...converted(''), 'handler.js': 'x', 'model.py': 'x', 'pytorch_model.bin': 'x' };
  const hub = await hubWith(files);
  const model = await hub.get();
  expect(hub.fetched().sort()).toEqual(['README.md', 'config.json', 'onnx/model.onnx', 'tokenizer.json']);
  const commit = readFileSync(join(hub.cache, 'models--acme--net/refs/main'), 'utf8');
  expect(model.path).toBe(join(hub.cache, 'models--acme--net/snapshots', commit, 'onnx/model.onnx'));
  expect(readlinkSync(model.path)).toMatch(/^\.\.\/\.\.\/\.\.\/blobs\/[0-9a-f]{64}$/);
  expect(model).toMatchObject({ task: 'embedding', runtime: 'onnx', fileBytes: plus(1).length });
  expect(model.version).toBe((await resolved({ source: folderWith(converted('')) })).version);
});

test('`file` chooses a graph, and its external weights come with it', async () => {
  const hub = await hubWith({
    'a.onnx': plus(1),
    'v 2/b.onnx': withExternalData('b.data'),
    'v 2/b.data': '1234',
  });
  await expect(hub.get()).rejects.toThrow(/several graphs: a.onnx, v 2\/b.onnx. Choose one with `file`/);
  await hub.get({ settings: { file: 'v 2/b.onnx' } });
  expect(hub.fetched()).toEqual(['v 2/b.onnx', 'v 2/b.data']);
});

test('a warm start asks one question, and a new commit is a new version', async () => {
  const hub = await hubWith({ 'model.onnx': plus(1) });
  const first = await hub.get();
  hub.requests.length = 0;
  expect(await hub.get()).toEqual(first);
  expect(hub.requests.map(({ path }) => path)).toEqual(['/api/models/acme/net/revision/main']);
  hub.publish('acme/net', { 'model.onnx': plus(2) });
  const second = await hub.get();
  expect(second.version).not.toBe(first.version);
  expect(await hub.get(offline)).toEqual(second);
});

test('a revision is a branch or a commit, and a cached commit needs no hub', async () => {
  const hub = await hubWith({ 'model.onnx': plus(1) });
  const commit = hub.publish('acme/net', { 'model.onnx': plus(2) }, 'refs/pr/1');
  const branch = await hub.get({ settings: { source: 'hf:acme/net@refs/pr/1' } });
  expect(readFileSync(branch.path)).toEqual(plus(2));
  hub.requests.length = 0;
  expect((await hub.get({ settings: { source: `hf:acme/net@${commit}` } })).version).toBe(branch.version);
  expect(hub.requests).toEqual([]);
});

test.each([
  [
    'hangs up',
    (hub) => Object.assign(hub, { intercept: (_, reply) => reply.destroy() }),
    /closed|ECONNRESET/,
  ],
  ['never answers', (hub) => Object.assign(hub, { intercept: () => true }), /did not answer in time/, '0.3'],
  [
    'is a login page',
    (hub) => Object.assign(hub, { intercept: (_, reply) => reply.end('{}') }),
    /not that of a/,
  ],
  ['fails', (hub) => Object.assign(hub, { intercept: (_, reply) => reply.writeHead(503).end() }), /503/],
])(
  'when the hub %s, the cache serves and a cold start says why',
  async (_, breakHub, cause, seconds = '30') => {
    const hub = await hubWith({ 'model.onnx': plus(1) });
    const warm = await hub.get();
    breakHub(hub);
    const env = { HF_HUB_ETAG_TIMEOUT: seconds, HF_HUB_DOWNLOAD_TIMEOUT: seconds };
    const cold = hub.get({ env: { ...env, HF_HUB_CACHE: folderWith() } }).catch((error) => error);
    expect(await hub.get({ env })).toEqual(warm);
    expect(hub.warnings).toEqual([expect.stringMatching(cause)]);
    expect(await cold).toBeInstanceOf(SetupError);
    expect((await cold).message).toMatch(/Cannot get acme\/net from http.*HF_ENDPOINT/);
  },
);

test("HF_HUB_OFFLINE makes no request, and accepts another client's cache", async () => {
  const hub = await hubWith({ 'model.onnx': plus(1) });
  await expect(hub.get(offline)).rejects.toThrow(/acme\/net@main is not in .*Unset HF_HUB_OFFLINE/);
  expect(hub.requests).toEqual([]);
  const model = await hub.get();
  rmSync(join(hub.cache, 'models--acme--net/.sluice'), { recursive: true });
  expect(await hub.get(offline)).toEqual(model);
});

test('HF_HOME holds the cache and the token, which goes to the hub alone', async () => {
  const hub = Object.assign(await hubWith({ 'model.onnx': plus(1) }), { token: 'hf_secret' });
  await expect(hub.get()).rejects.toThrow(/401 for acme\/net@main.*set HF_TOKEN/);
  for (const HF_TOKEN of ['hf_wrong', 'hf_wr\nong']) {
    const { message } = await hub.get({ env: { HF_TOKEN } }).catch((error) => error);
    expect(message).toContain('HF_TOKEN');
    expect(message).not.toContain('hf_wr');
  }
  await hub.get({ env: { HF_TOKEN: 'hf_secret' } });
  const HF_HOME = folderWith({ token: 'hf_secret\n' });
  expect((await hub.get({ env: { HF_HOME, HF_HUB_CACHE: undefined } })).path).toContain(join(HF_HOME, 'hub'));
  const atStore = hub.requests.filter((request) => request.atStore);
  expect(atStore.map(({ authorization }) => authorization)).toEqual([undefined, undefined]);
});

test('a proxy is used, unless NO_PROXY names the hub', async () => {
  const hub = await hubWith({ 'model.onnx': plus(1) });
  const tunnels = [];
  const proxy = createServer().on('connect', (request, socket) => {
    tunnels.push(request.url);
    socket.end('HTTP/1.1 502 Bad Gateway\r\n\r\n');
  });
  await once(proxy.listen(0, '127.0.0.1'), 'listening');
  onCleanUp(() => proxy.close());
  const HTTP_PROXY = `http://127.0.0.1:${proxy.address().port}`;
  await hub.get({ env: { HTTP_PROXY, NO_PROXY: '127.0.0.1' } });
  expect(tunnels).toEqual([]);
  await hub.get({ env: { HTTP_PROXY } });
  expect(tunnels).toEqual([new URL(hub.environment.HF_ENDPOINT).host]);
  expect(hub.warnings).toEqual([expect.stringContaining('502')]);
});

test('a download that keeps breaking goes on from where it stopped', async () => {
  const hub = await hubWith({ 'model.onnx': big });
  hub.sendLarge = async (response, bytes) => {
    if (bytes.length <= 100_000) return response.end(bytes);
    response.write(bytes.subarray(0, 100_000));
    await until(() => hub.heldBytes() === big.length - bytes.length + 100_000);
    response.destroy();
  };
  const progress = [];
  const model = await hub.get({ onProgress: (step) => progress.push(step) });
  expect(readFileSync(model.path).equals(big)).toBe(true);
  const ranges = hub.requests.filter(({ atStore }) => atStore).map(({ range }) => range);
  expect(ranges).toEqual([undefined, ...[1, 2, 3, 4, 5].map((n) => `bytes=${n}00000-`)]);
  expect(progress.at(-1)).toEqual({
    file: 'acme/net/model.onnx',
    receivedBytes: 600_000,
    totalBytes: 600_000,
  });
  expect(readdirSync(hub.blobs)).toHaveLength(1);
});

test.each([false, true])(
  'an aborted download is finished by the next (range ignored: %s)',
  async (ignores) => {
    const hub = await hubWith({ 'model.onnx': big });
    const { sendLarge } = hub;
    hub.sendLarge = (response, bytes) => response.write(bytes.subarray(0, 1000));
    const stopper = new AbortController();
    const aborted = hub.get({ signal: stopper.signal }).catch((error) => error);
    await until(() => hub.heldBytes() === 1000);
    stopper.abort(new Error('Stopping'));
    expect((await aborted).message).toBe('Stopping');
    await expect(hub.get(offline)).rejects.toThrow(/Unset HF_HUB_OFFLINE/);

    Object.assign(hub, { sendLarge, ignoresRange: ignores });
    expect(readFileSync((await hub.get()).path).equals(big)).toBe(true);
    expect(hub.requests.at(-1).range).toBe('bytes=1000-');
  },
);

test('wrong bytes are never kept, and a file that was cut short is fetched again', async () => {
  const hub = await hubWith({ 'model.onnx': big });
  const { sendLarge } = hub;
  hub.sendLarge = (response, bytes) => response.end(Buffer.alloc(bytes.length));
  await expect(hub.get()).rejects.toThrow(/acme\/net\/model.onnx.*did not match their checksum/);
  expect(readdirSync(hub.blobs)).toEqual([]);
  hub.sendLarge = sendLarge;
  truncateSync((await hub.get()).path, 10);
  await expect(hub.get(offline)).rejects.toThrow(/model.onnx is missing or cut short/);
  expect(readFileSync((await hub.get()).path).equals(big)).toBe(true);
});

test('a listed path cannot lead out of the cache', async () => {
  const hub = await hubWith({ '../../../escaped.onnx': plus(1) });
  await expect(hub.get()).rejects.toThrow(SetupError);
  expect(existsSync(join(hub.cache, 'escaped.onnx'))).toBe(false);
});

test('two processes may download the same file at once', async () => {
  const hub = await hubWith({ 'model.onnx': big });
  const rests = [];
  hub.sendLarge = (response, bytes) => {
    response.write(bytes.subarray(0, 1000));
    rests.push(() => response.end(bytes.subarray(1000)));
  };
  const program = `import('./test/support/hub.ts').then(async ({ resolved }) =>
    console.log((await resolved({ source: 'hf:acme/net' })).version))`;
  const other = launch(process.execPath, ['--import', 'tsx', '-e', program], {
    cwd: root,
    env: hub.environment,
  });
  await other.until(() => rests.length === 1);
  const mine = hub.get();
  await until(() => rests.length === 2);
  for (const send of rests) send();
  const { path, version } = await mine;
  expect(await other.exited).toBe(0);
  await until(() => other.output().includes(version));
  expect(readFileSync(path).equals(big)).toBe(true);
  expect(readdirSync(hub.blobs)).toHaveLength(1);
});

test('a conversion takes the side files that it lacks from its base model', async () => {
  const hub = await hubWith(converted('base_model: acme/base'), { 'acme/base': original });
  const model = await hub.get();
  expect(readdirSync(model.folders[1]).sort()).toEqual(['1_Pooling', 'modules.json']);
  expect(await hub.get(offline)).toEqual(model);
  hub.intercept = ({ url }, response) => url.includes('acme/base') && response.writeHead(404).end();
  expect(await hub.get()).toEqual(model);
});

test.each([
  ['says that it is a fine-tune', converted('base_model: acme/base\nbase_model_relation: finetune')],
  ['has weights of its own', { ...converted('base_model: acme/base'), 'model.safetensors': 'x' }],
  ['merges two models', converted('base_model:\n- acme/base\n- acme/other')],
  ['names a base that is gone', converted('base_model: acme/gone')],
])('a repository that %s stands alone', async (_, files) => {
  const hub = await hubWith(files, { 'acme/base': original });
  expect((await hub.get()).folders).toHaveLength(1);
});

test('a base model that is failing is an error, since going without would change the answers', async () => {
  const hub = await hubWith(converted('base_model: acme/base'), { 'acme/base': original });
  hub.intercept = ({ url }, response) => url.includes('acme/base') && response.writeHead(500).end();
  await expect(hub.get()).rejects.toThrow(/Cannot get acme\/base.*500/);
});

test.each(['hf:', 'hf:a/b/c', 'hf:../b', 'hf:a/b@../../c', 'hf:a/b@', 'hf:a b'])('%s is refused', (source) =>
  expect(resolved({ source }, { environment: {} })).rejects.toThrow(/Write hf:owner\/repo/),
);

test.each([
  ['RateLimit', { ratelimit: '"api";r=0;t=1', 'ratelimit-policy': '"fixed window";"api";q=500;w=300' }],
  ['Retry-After', { 'retry-after': '1' }],
])('a 429 is waited out for as long as its %s says, unless the cache can serve', async (_, headers) => {
  const hub = await hubWith({ 'model.onnx': plus(1) });
  const opensAt = Date.now() + 1000;
  hub.intercept = (_, reply) => Date.now() < opensAt && reply.writeHead(429, headers).end();
  const model = await hub.get();
  expect(hub.requests.filter(({ path }) => path?.includes('/revision/')).length).toBeLessThanOrEqual(2);
  hub.warnings.length = 0;
  hub.intercept = (_, reply) => reply.writeHead(429, { 'retry-after': '300' }).end();
  expect(await hub.get()).toEqual(model);
  expect(hub.warnings).toEqual([expect.stringMatching(/429.*Set HF_TOKEN/)]);
});

test("the hub's older variables are honoured", async () => {
  const hub = Object.assign(await hubWith({ 'model.onnx': plus(1) }), { token: 'hf_secret' });
  const cache = folderWith();
  const env = { HF_HUB_CACHE: undefined, HUGGINGFACE_HUB_CACHE: cache, HUGGING_FACE_HUB_TOKEN: 'hf_secret' };
  await expect(hub.get({ env: { ...env, TRANSFORMERS_OFFLINE: '1' } })).rejects.toThrow(
    'Unset TRANSFORMERS_OFFLINE',
  );
  expect(hub.requests).toEqual([]);
  expect((await hub.get({ env })).path).toContain(cache);
});
