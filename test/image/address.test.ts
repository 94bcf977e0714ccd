// Classification is tested without connections. The only servers called are the test's own, on loopback.
import fc from 'fast-check';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { mayDial, refusalOfUrl } from '../../src/core/address.ts';
import { webhookSettings } from '../../src/core/config/webhooks.ts';
import { AddressRefused, createGuardedHttp } from '../../workers/http/guarded-http.ts';
import { listen } from './support.ts';

// Every name leads to loopback, as one under a hostile caller's control can.
vi.mock('node:dns', () => ({
  lookup: (_host, _options, done) => done(null, [{ address: '127.0.0.1', family: 4 }]),
}));

describe('at submission', () => {
  const privateHosts =
    `127.0.0.1 127.1 2130706433 0x7f000001 0177.0.0.1 %31%32%37.0.0.1 ①②⑦.0.0.1 127.0.0.1. 0
    10.1.2.3 172.31.0.1 192.168.0.1 169.254.0.9 100.64.0.1 224.0.0.1 255.255.255.255 [::] [::1] [::127.0.0.1]
    [::ffff:127.0.0.1] [::ffff:a00:1] [64:ff9b::a00:1] [2002:7f00:1::] [fe80::1] [fd00::1] [fec0::1]
    localhost LOCALHOST. app.localhost`.split(/\s+/);

  test.each(privateHosts)('refuses %s, naming the setting', (host) => {
    expect(refusalOfUrl(`http://${host}/hook`, [])).toContain('webhooks.allow');
  });

  test.each(['example.com', 'localhost.example.com', '8.8.8.8', '[2606:4700::1]', '[64:ff9b::808:808]'])(
    'admits %s',
    (host) => expect(refusalOfUrl(`https://${host}/hook?a=1`, [])).toBeNull(),
  );

  test.each([
    ['file:///etc/hostname', 'http://'],
    ['example.com/hook', 'http://'],
    ['https://me:secret@example.com', 'password'],
    [`https://example.com/${'a'.repeat(9000)}`, 'longer than'],
  ])('refuses a URL that is not fit to call (%#)', (url, reason) => {
    expect(refusalOfUrl(url, ['example.com'])).toContain(reason);
  });

  test.each([
    ['127.0.0.1:9000', 'http://127.1:9000', 'http://127.0.0.1:9001'],
    ['127.0.0.1:9000', 'http://localhost:9000', 'http://127.0.0.2:9000'],
    ['127.0.0.1:80', 'http://127.0.0.1', 'https://127.0.0.1'],
    ['LocalHost', 'http://localhost.:1', 'http://app.localhost'],
    ['10.0.0.0/8', 'http://[::ffff:10.9.9.9]:5', 'http://192.168.0.1'],
    ['::1', 'http://[0::1]:5', 'http://127.0.0.1:5'],
    ['[fd00::1]:443', 'https://[fd00::1]', 'http://[fd00::1]'],
  ])('"%s" admits %s but not %s', (entry, admitted, refused) => {
    expect(refusalOfUrl(admitted, webhookSettings.parse({ allow: [entry] }).allow)).toBeNull();
    expect(refusalOfUrl(refused, [entry])).toContain('webhooks.allow');
  });

  test.each(['', '*', '*.corp', 'http://10.0.0.1', 'host/path', 'host:0', 'host:99999', '10.0.0.0/33'])(
    '"%s" is not an entry',
    (entry) => expect(webhookSettings.safeParse({ allow: [entry] }).success).toBe(false),
  );

  test('every spelling of an address is judged as the dialled address is', () => {
    const agrees = (address) => {
      const number = address.split('.').reduce((sum, part) => sum * 256 + Number(part), 0);
      const expected = mayDial(address, { host: 'example.com', port: 80 }, []);
      for (const host of [address, number, `0x${number.toString(16)}`, `[::ffff:${address}]`]) {
        expect(refusalOfUrl(`http://${host}`, []) === null).toBe(expected);
      }
    };
    fc.assert(fc.property(fc.ipV4(), agrees), { seed: 1, numRuns: 500 });
  });
});

describe('when dialling', () => {
  function get(url, allow, signal = AbortSignal.timeout(60_000)) {
    const http = createGuardedHttp(allow);
    onTestFinished(http.close);
    return http.request(url, { method: 'GET', signal });
  }

  test('a name that leads to a private address gets no connection', async () => {
    const { seen, port } = await listen((_, reply) => reply.end());
    for (const host of ['public.test', '127.0.0.1']) {
      await expect(get(`http://${host}:${port}`, ['127.0.0.1:1'])).rejects.toThrow(AddressRefused);
    }
    expect(seen.connections).toBe(0);
  });

  test.each(['inner.test', '127.0.0.0/8'])('"%s" admits that name', async (entry) => {
    const { port } = await listen((request, reply) => reply.end(request.url));
    const { body } = await get(`http://inner.test:${port}/a?b=1`, [entry]);
    expect(await body.text()).toBe('/a?b=1');
  });

  test('a redirect is not followed', async () => {
    const b = await listen((_, reply) => reply.end());
    const a = await listen((_, reply) =>
      reply.writeHead(307, { location: `http://127.0.0.1:${b.port}` }).end(),
    );
    expect((await get(`http://127.0.0.1:${a.port}`, ['127.0.0.1'])).statusCode).toBe(307);
    expect(b.seen.connections).toBe(0);
  });

  test('the signal ends a call that is never answered', async () => {
    const { port } = await listen(() => {});
    const call = get(`http://127.0.0.1:${port}`, ['127.0.0.1'], AbortSignal.timeout(50));
    await expect(call).rejects.toMatchObject({ name: 'TimeoutError' });
  });
});
