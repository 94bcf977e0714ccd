// The two ends that the other tests leave out: a gateway on workerd, and an upstream behind TLS.
import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { createServer } from 'node:https';
import { createServer as createTcpServer } from 'node:net';
import { join } from 'node:path';
import { gzipSync } from 'node:zlib';
import { expect, test } from 'vitest';
import { folderWith, onCleanUp, until } from '../support/processes.ts';
import { startRedis } from '../support/redis.ts';
import { startSluice } from '../support/sluice.ts';
import { startWorkerd } from '../support/workerd.ts';
import { mocksFor, openStream, rawCall, replying } from './support.ts';

test('a gateway on workerd relays compressed replies and streams', async () => {
  const { mocks, upstreams } = await mocksFor({ api: {} });
  const redis = await startRedis();
  await startSluice('worker', { redis, config: { upstreams } });
  const gateway = await startWorkerd({ redis, config: { server: { allow_anonymous: true } } });
  await until(async () => (await gateway.get('/readyz')).status === 200);

  const body = gzipSync('packed');
  mocks.api.answer = replying(200, body, { 'content-encoding': 'gzip' });
  expect(await rawCall(gateway, 'GET', '/relay/api/x', { 'accept-encoding': 'gzip' })).toMatchObject({
    body,
  });

  const stream = await openStream(gateway, mocks.api, '/relay/api/x');
  stream.source.end('data: 2\n\n');
  expect(await stream.read()).toBe('data: 1\n\ndata: 2\n\n');

  const broken = await openStream(gateway, mocks.api, '/relay/api/x');
  broken.source.destroy();
  expect(await broken.read('upstream_failed')).toContain('event: error');
});

test('a handshake that outlasts the permit is kept for the next, and a strange certificate is refused', async () => {
  const folder = folderWith();
  const [key, cert] = ['key.pem', 'cert.pem'].map((name) => join(folder, name));
  const subject = ['-subj', '/CN=mock', '-addext', 'subjectAltName=IP:127.0.0.1'];
  const pair = ['-newkey', 'rsa:2048', '-nodes', '-keyout', key, '-out', cert];
  execFileSync('openssl', ['req', '-x509', ...subject, ...pair], { stdio: 'ignore' });
  const counts = { connections: 0, calls: 0 };
  const tls = createServer({ key: readFileSync(key), cert: readFileSync(cert) }, (_, response) => {
    response.end(String(++counts.calls));
  });
  const slow = createTcpServer({ pauseOnConnect: true }, (socket) => {
    counts.connections++;
    setTimeout(() => tls.emit('connection', socket), 500);
  });
  await once(slow.listen(0, '127.0.0.1'), 'listening');
  onCleanUp(() => slow.close());
  const config = { upstreams: { api: { url: `https://127.0.0.1:${slow.address().port}`, max_attempts: 1 } } };

  const trusting = await startSluice('serve', { config, env: { NODE_EXTRA_CA_CERTS: cert } });
  expect((await trusting.post('/relay/api', {})).text).toBe('1');
  expect(counts).toEqual({ connections: 1, calls: 1 });

  const { body } = await (await startSluice('serve', { config })).post('/relay/api', {});
  expect([body.code, counts.calls]).toEqual(['upstream_failed', 1]);
  expect(body.detail).toContain('SELF_SIGNED');
});
