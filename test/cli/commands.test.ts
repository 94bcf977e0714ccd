import { once } from 'node:events';
import { appendFileSync, existsSync, readFileSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { beforeAll, expect, test } from 'vitest';
import { gather, identity } from '../support/graphs.ts';
import { range } from '../support/loops.ts';
import { folderWith, freePort, onCleanUp } from '../support/processes.ts';
import { observedModel } from '../support/simulated.ts';
import { startSluice } from '../support/sluice.ts';
import { command, linesIn, ran } from './support.ts';

const echo = observedModel({}, { example: { image: '' } });
let sluice;
let env;

beforeAll(async () => {
  sluice = await startSluice('serve', {
    config: {
      server: { port: await freePort() },
      slices: { count: 1 },
      models: { echo: echo.settings },
      keys: { me: { secret: '${SECRET}', admin: true } },
    },
    graphs: { longs: identity('int64'), gather: gather() },
    env: { SECRET: 'a-secret-of-some-length' },
  });
  env = { SLUICE_URL: sluice.url, SLUICE_KEY: 'a-secret-of-some-length' };
}, 180_000);

test('one input gives its output, with exact integers', async () => {
  expect(await ran(['predict', 'longs', '{"x": [9007199254740993]}'], { env })).toEqual({
    code: 0,
    stdout: '{"y":[9007199254740993]}\n',
    stderr: '',
  });
});

test('bad rows are reported by line while the rest go on, at low priority', async () => {
  const stdin = 'id,x\na,1\n\nb,oops\nc,99\nd,3\n';
  const { code, stdout, stderr } = await ran(['predict', 'gather'], { env, stdin });
  expect(linesIn(stdout)).toEqual([
    { row: 1, id: 'a', output: { y: [10] } },
    { row: 2, id: 'b', line: 4, code: 'unreadable_row', error: expect.stringContaining('"oops"') },
    { row: 3, id: 'c', line: 5, code: 'model_rejected_input', error: expect.any(String) },
    { row: 4, id: 'd', output: { y: [30] } },
  ]);
  expect([code, stderr]).toEqual([2, expect.stringMatching(/line 4: .*line 5: .*4 rows, 2 bad/s)]);
  const { results } = (await sluice.as(env.SLUICE_KEY).get('/v1/predictions')).body;
  expect(new Set(results.map(({ priority }) => priority))).toEqual(new Set(['low']));
});

test('a folder gives its images in order of name', async () => {
  const cwd = folderWith({ 'b.JPG': 'b', 'a/c.png': 'c', 'notes.txt': '', '._b.JPG': '' });
  const { code, stdout, stderr } = await ran(['predict', 'echo', '.'], { env, cwd });
  expect(linesIn(stdout)).toEqual([
    { row: 1, file: 'a/c.png', output: { image: 'data:image/png;base64,Yw==' } },
    { row: 2, file: 'b.JPG', output: { image: 'data:image/jpeg;base64,Yg==' } },
  ]);
  expect([code, stderr]).toEqual([0, expect.stringContaining('notes.txt')]);
});

test('a run resumes after SIGINT and kill -9 with the same bytes, and redoes no finished row', async () => {
  const gates = { 20: echo.gate(), 40: echo.gate() };
  const rows = range(60).map((n) =>
    n === 5 ? '{broken' : JSON.stringify({ n, é: '😀', ...gates[n]?.input }),
  );
  const cwd = folderWith({ 'in.jsonl': rows.join('\n'), 'other.jsonl': rows.slice(1).join('\n') });
  const out = join(cwd, 'out.jsonl');
  const args = (model = 'echo', input = 'in.jsonl') => [
    'predict',
    model,
    input,
    '-o',
    out,
    '--concurrency',
    '1',
  ];
  const refusal = async (...rest) => {
    const { code, stderr } = await ran(args(...rest), { env, cwd });
    return `${code} ${stderr}`;
  };

  const first = await command(args(), { env, cwd });
  await gates[20].reached();
  expect(await refusal()).toMatch(/^1 .*Another `sluice predict`/);
  first.child.kill('SIGINT');
  expect(await first.ended).toMatchObject({ code: 130, stderr: expect.stringContaining('after 20 rows') });
  gates[20].open();

  const second = await command(args(), { env, cwd });
  await gates[40].reached();
  await second.killAll();
  gates[40].open();
  appendFileSync(out, Buffer.from('{"row":41,"output":{"é":"😀').subarray(0, -1));
  expect(await refusal('echo', 'other.jsonl')).toMatch(/^1 .*the input changed/);
  expect(await refusal('longs')).toMatch(/^1 .*the model's version changed/);

  expect((await ran(args(), { env, cwd })).code).toBe(2);
  const sent = echo.inputs().flatMap(({ n }) => n ?? []);
  expect(sent.filter((n, index) => sent.indexOf(n) !== index)).toEqual([20, 40]);
  expect(existsSync(`${out}.resume`)).toBe(false);
  expect(readFileSync(out, 'utf8')).toBe((await ran(['predict', 'echo', 'in.jsonl'], { env, cwd })).stdout);
  expect(await refusal()).toMatch(/^1 .*--overwrite/);
});

test('429 and 503 are waited out, and a service that stays away stops the run', async () => {
  const refusals = [429, 503];
  const arrivals = [];
  const proxy = createServer(async (request, response) => {
    const body = request.method === 'POST' ? Buffer.concat(await request.toArray()) : undefined;
    if (body) arrivals.push(performance.now());
    const status = body && refusals.shift();
    if (status) return response.writeHead(status, status === 429 ? { 'retry-after': '1' } : {}).end('busy');
    const reply = await sluice.as(env.SLUICE_KEY).call(request.method, request.url, body, { prefer: 'wait' });
    response.writeHead(reply.status).end(reply.text);
  }).listen(0, '127.0.0.1');
  await once(proxy, 'listening');
  onCleanUp(() => proxy.close());
  const args = ['predict', 'gather', '[2]', '--url', `127.0.0.1:${proxy.address().port}`];

  expect(await ran(args)).toMatchObject({ code: 0, stdout: '{"y":[20]}\n' });
  expect(arrivals[1] - arrivals[0]).toBeGreaterThan(990);
  refusals.push(...range(50).map(() => 503));
  expect(await ran([...args, '--patience', '300ms'])).toMatchObject({
    code: 1,
    stdout: '',
    stderr: expect.stringContaining('--patience'),
  });
});

test('status shows the service, and names a missing key', async () => {
  const { stdout } = await ran(['status'], { env });
  expect(stdout).toMatch(/^gather +ready +0 +0/m);
  expect(stdout).toMatch(/^local\/0 +live/m);
  expect(JSON.parse((await ran(['status', '--json'], { env })).stdout).models).toHaveLength(3);

  // The address comes from the settings, whose secrets the caller does not have.
  const cwd = folderWith();
  writeFileSync(join(cwd, 'sluice.toml'), `server.port = ${sluice.port}\nkeys.me.secret = "\${SECRET}"`);
  expect(await ran(['status'], { cwd })).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('SLUICE_KEY'),
  });
});
