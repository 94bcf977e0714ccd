import fc from 'fast-check';
import { expect, test } from 'vitest';
import { parseRedisUrl } from '../../src/core/config/redis-url.ts';
import { concernsIn } from '../../src/queue/redis/inspect.ts';

const at = (host, port) => ({ host, port });

test.each([
  ['unix:///run/redis.sock', { kind: 'unix', path: '/run/redis.sock' }],
  ['redis://cache', { kind: 'single', endpoints: [at('cache', 6379)], tls: false, db: 0 }],
  [
    'rediss://:pw@[::1]:6380/2',
    { endpoints: [at('::1', 6380)], tls: true, login: { password: 'pw' }, db: 2 },
  ],
  ['redis://me:a@b/c#d%@cache', { endpoints: [at('cache', 6379)], login: { password: 'a@b/c#d%' } }],
  ['rediss+cluster://a:7000,b', { kind: 'cluster', tls: true, endpoints: [at('a', 7000), at('b', 6379)] }],
  [
    'redis+sentinel://me:pw@a,b:1/main/3?sentinel_password=x%40y',
    {
      endpoints: [at('a', 26_379), at('b', 1)],
      primaryName: 'main',
      db: 3,
      sentinelLogin: { password: 'x@y' },
    },
  ],
])('%s is understood', (url, expected) => {
  expect(parseRedisUrl(url)).toMatchObject(expected);
});

test.each([
  ['cache:6379', /starts with redis:\/\//],
  ['redis://a,b', /several hosts/],
  ['redis://cache:70000', /NAME:PORT/],
  ['redis://cache/jobs', /database number/],
  ['redis://cache?tls=true', /only parameters/],
  ['redis+cluster://a/1', /only database 0/],
  ['redis+sentinel://a', /primary's name/],
])('%s is refused', (url, reason) => {
  expect(() => parseRedisUrl(url)).toThrow(reason);
});

test('any escaped login comes through whole', () => {
  const text = fc.string({ unit: 'grapheme', minLength: 1 });
  fc.assert(
    fc.property(text, text, (username, password) => {
      const url = `redis://${encodeURIComponent(username)}:${encodeURIComponent(password)}@cache/1`;
      expect(parseRedisUrl(url).login).toEqual({ username, password });
    }),
    { seed: 7 },
  );
});

test.each([
  ['redis_version:7.2.4\r\nmaxmemory_policy:noeviction\r\naof_enabled:1\r\n', []],
  ['redis_version:6.0.9\r\n', [/6\.2 or later/]],
  ['maxmemory_policy:allkeys-lru\r\naof_enabled:0\r\n', [/allkeys-lru/, /appendonly yes/]],
  ['', []],
])('the concerns in %j', (info, expected) => {
  expect(concernsIn(info)).toEqual(expected.map((pattern) => expect.stringMatching(pattern)));
});
