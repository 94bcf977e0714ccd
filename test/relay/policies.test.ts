import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { upstreamSettings } from '../../src/core/config/upstreams.ts';
import { quotasOf, retryAfterMsOf } from '../../src/core/relay/hints.ts';
import { decodeMessage, encodeMessage, replyAsOutput } from '../../src/core/relay/message.ts';
import { paceLimits, parseLimit, parseLimits } from '../../src/core/relay/pacing.ts';
import { mayClimb, requestTarget } from '../../src/core/relay/path.ts';
import { stepAfter } from '../../src/core/relay/retry.ts';
import { costOf } from '../../src/core/relay/tokens.ts';
import { usageIn } from '../../src/core/relay/usage.ts';
import { assessCall } from '../../src/core/relay/vendors/assess.ts';
import { credentialsOf, maskStream } from '../../workers/relay/credentials.ts';
import { eventOf } from '../support/upstream.ts';

const seeded = { seed: 4, numRuns: 300 };
const json = (value) => Buffer.from(JSON.stringify(value));
const textOf = (...pieces) =>
  fc.array(fc.constantFrom(...pieces), { maxLength: 12 }).map((parts) => parts.join(''));

describe('settings', () => {
  test.each([
    ['20/s', 'requests', 20, 1000],
    ['10 requests / 10s', 'requests', 10, 10_000],
    ['0.5/s', 'requests', 1, 2000],
    ['200000 tokens/min', 'tokens', 200_000, 60_000],
    ['8000 output tokens/d', 'output tokens', 8000, 86_400_000],
  ])('%s', (text, unit, count, windowMs) =>
    expect(parseLimit(text)).toEqual({ text, unit, count, windowMs }),
  );

  test.each([
    ...['0/s', '20', '20/week', '5 bytes/s'].map((limit) => ({ limits: [limit] })),
    { url: 'http://user:secret@127.0.0.1' },
    { headers: { 'Content-Length': '1' } },
    { headers: { a: 'two\nlines' } },
    { max_reply: '1GiB' },
    { url: undefined },
    { endpoints: [{ url: 'http://127.0.0.2' }] },
    { url: undefined, endpoints: [] },
    { url: undefined, endpoints: [{ url: 'http://127.0.0.2', standby: true }] },
    { url: undefined, endpoints: [{ url: 'http://127.0.0.2', name: '2' }, { url: 'http://127.0.0.3' }] },
    { models: { 'gpt-*': { limits: ['1/s'] } } },
    { models: { big: { limit: ['1/s'] } } },
  ])('%o is refused', (settings) => {
    expect(upstreamSettings.safeParse({ url: 'http://127.0.0.1', ...settings }).error.issues).toHaveLength(1);
  });

  test('only the shortest window of a unit is paced evenly, and none over a minute', () => {
    const paced = paceLimits(parseLimits(['500/min', '30/s', '20/s', '9 tokens/min', '9 input tokens/h']));
    expect(paced.map(({ text, slackMs }) => [text, slackMs])).toEqual([
      ['20/s', 100],
      ['9 tokens/min', 6000],
      ['500/min', undefined],
      ['9 input tokens/h', undefined],
    ]);
  });
});

describe('paths', () => {
  test('one that is let through stays under the base, however often it is decoded', () => {
    const paths = textOf(
      '/',
      '/',
      '.',
      '..',
      '%2e',
      '%2E',
      '%252e',
      '%2f',
      '%252F',
      '\\',
      '%5c',
      '%09',
      'a',
      '@',
    );
    const staysUnder = (path) => {
      fc.pre(!mayClimb(`/${path}`));
      let target = requestTarget(new URL('http://127.0.0.1/base/'), { path: `/${path}`, query: '' });
      for (let round = 0; round < 3; round++, target = decodeURIComponent(target)) {
        expect(new URL(`http://127.0.0.1${target}`).href).toMatch(/^http:\/\/127.0.0.1\/base\//);
      }
    };
    fc.assert(fc.property(paths, staysUnder), { ...seeded, numRuns: 3000 });
  });

  test.each(['/a/..%00', '/%c0%ae%c0%ae/', '/%u002e%u002e/', '/..%20/', '/.%09./'])(
    '%s may climb',
    (path) => {
      expect(mayClimb(path)).toBe(true);
    },
  );

  test.each(['', '/a..b/...c', '/main..dev', '/group%2Fproject', '/100%', '/%E0%A4%A8'])(
    '%s may not',
    (path) => {
      expect(mayClimb(path)).toBe(false);
    },
  );
});

describe('hints', () => {
  const now = Date.parse('2026-01-01T00:00:00Z');
  const quotas = (headers) => quotasOf(Object.entries(headers), now, 600_000).map(Object.values);

  test.each([
    [{ 'retry-after': '1.5' }, 1500],
    [{ 'retry-after': '9', 'retry-after-ms': '20' }, 20],
    [{ 'retry-after': 'Thu, 01 Jan 2026 00:00:30 GMT' }, 30_000],
    [{ 'retry-after': 'Thursday, 01-Jan-26 00:00:30 GMT' }, 30_000],
    [{ 'retry-after': 'Thu Jan  1 00:00:30 2026' }, 30_000],
    [{ 'retry-after': 'Thu, 01 Jan 2026 01:00:30 GMT', date: 'Thu, 01 Jan 2026 01:00:00 GMT' }, 30_000],
    [{ 'retry-after': '-1' }, undefined],
    [{ 'retry-after': 'soon' }, undefined],
  ])('%o', (headers, ms) => expect(retryAfterMsOf(Object.entries(headers), now)).toBe(ms));

  test.each([
    [
      {
        'x-ratelimit-limit-tokens': '400',
        'x-ratelimit-remaining-tokens': '40',
        'x-ratelimit-reset-tokens': '6m0s',
      },
      [['tokens', 40, 360_000, 0.001]],
    ],
    [{ 'x-ratelimit-remaining-requests': '-1', 'x-ratelimit-reset-requests': '1' }, []],
    [
      {
        'anthropic-ratelimit-input-tokens-remaining': '0',
        'anthropic-ratelimit-input-tokens-reset': '2026-01-01T00:00:05Z',
      },
      [['input tokens', 0, 5000, 0]],
    ],
    ...['30', String(now / 1000 + 30), String(now + 30_000)].map((reset) => [
      { 'x-ratelimit-remaining': '12', 'x-ratelimit-reset': reset },
      [['requests', 12, 30_000, 0]],
    ]),
    [{ 'ratelimit-remaining': '0', 'ratelimit-reset': '86400' }, [['requests', 0, 600_000, 0]]],
    ...['"day";r=900;t=99, "min";r=12;t=30', '"min";a=12;w=30', 'limit=600, remaining=12, reset=30'].map(
      (ratelimit) => [{ ratelimit }, [['requests', 12, 30_000, 0]]],
    ),
    [{ ratelimit: '"up";r=0;t=30', 'ratelimit-policy': '"up";q=9;qu="content-bytes"' }, []],
  ])('%o', (headers, expected) => expect(quotas(headers)).toEqual(expected));

  test('no header gives a figure that could stall or unleash the pace', () => {
    const name = fc.constantFrom(
      'ratelimit',
      'date',
      ...['limit', 'remaining', 'reset'].map((field) => `x-ratelimit-${field}-tokens`),
    );
    const value = textOf('0', '9', '99999999999', '.', '-', 'e', 's', 'ms', ';r=', ';t=', '00:00:00');
    const isSound = (headers) =>
      quotasOf(headers, now, 1000).every(
        ({ remaining, resetMs, refillPerMs }) =>
          Number.isFinite(remaining + refillPerMs) && resetMs > 0 && resetMs <= 1000,
      );
    fc.assert(fc.property(fc.array(fc.tuple(name, value), { minLength: 6 }), isSound), seeded);
  });
});

describe('tokens', () => {
  const estimateCost = (headers, body, stated?) =>
    assessCall('generic', { path: '', headers, body }, stated).cost;
  function reportedCost(headers, body) {
    const usage = usageIn({ status: 200, headers, body });
    return usage && costOf(usage.input, usage.output);
  }
  const chat = (content, rest) => json({ messages: [{ content }], ...rest });

  test('an estimate follows the text and reserves the whole output', () => {
    expect(estimateCost([], chat('abcd'.repeat(100), { max_tokens: 50, n: 2 }))).toEqual(costOf(106, 100));
    expect(estimateCost([], chat('語'.repeat(100)))).toEqual(costOf(102, 256));
    expect(estimateCost([], json({ input: [1, 2, 3] }))).toEqual(costOf(4, 0));
    expect(estimateCost([], chat(`data:image/png;base64,${'A'.repeat(1e6)}`)).tokens).toBeLessThan(2000);
    expect(estimateCost([], chat('', { max_tokens: 50 }), 80)).toEqual(costOf(30, 50));
  });

  test.each([
    [{ usage: { prompt_tokens: 3, completion_tokens: 4, total_tokens: 7 } }, costOf(3, 4)],
    [{ usage: { prompt_tokens: 3, total_tokens: 3 } }, costOf(3, 0)],
    [{ usage: { input_tokens: 3, cache_creation_input_tokens: 9, output_tokens: 4 } }, costOf(12, 4)],
    [{ response: { usage: { input_tokens: 3, output_tokens: 4, total_tokens: 9 } } }, costOf(3, 6)],
    [{ usage: { prompt_tokens: -3 } }, undefined],
    [{ usage: null, text: '"usage":{"total_tokens":1}' }, undefined],
  ])('usage in %j', (reply, cost) => {
    expect(reportedCost([['content-type', 'application/json']], json(reply))).toEqual(cost);
    const events = Buffer.from(
      `event: x\r\n${eventOf({ usage: null })}${eventOf(reply)}${eventOf('[DONE]')}`,
    );
    expect(reportedCost([['content-type', 'text/event-stream']], events)).toEqual(cost);
  });
});

describe('retries', () => {
  const settings = upstreamSettings.parse({ url: 'http://127.0.0.1' });
  const reply = (status, body = '', headers = []) => ({
    kind: 'reply',
    refusal: status === 429 ? 'rate_limit' : undefined,
    reply: { status, headers, body: Buffer.from(body) },
  });
  const after = (result, more?) =>
    stepAfter(result, {
      settings,
      tally: { failures: 0, refusals: 0 },
      repeatable: false,
      streamed: false,
      msLeft: Infinity,
      random: 0,
      ...more,
    });

  test('any run of failures ends, and a POST is repeated only if it was not acted on', () => {
    const unknown = [reply(500), reply(502), reply(504), { kind: 'cut' }];
    const result = fc.constantFrom(reply(429), reply(503), { kind: 'unreachable' }, ...unknown);
    const ends = (results, repeatable) => {
      let step = { next: 'retry', tally: { failures: 0, refusals: 0 } };
      for (const each of results) {
        if (step.next !== 'retry') break;
        step = after(each, { tally: step.tally, repeatable });
        if (!repeatable && unknown.includes(each)) expect(step.next).not.toBe('retry');
      }
      expect(step.next).not.toBe('retry');
    };
    const length = settings.max_attempts + settings.max_refusals;
    fc.assert(fc.property(fc.array(result, { minLength: length }), fc.boolean(), ends), seeded);
  });

  test('neither an outage nor a pool repeats a POST that may have been acted on, and an outage fails no other', () => {
    const mayHaveActed = [reply(500), reply(502), reply(524), { kind: 'cut' }];
    const turnedAway = [
      reply(403),
      reply(503),
      { ...reply(401), refusal: 'credentials' },
      { kind: 'unreachable' },
    ];
    const circumstances = fc.record({
      untried: fc.array(fc.record({ standby: fc.boolean() }), { maxLength: 2 }),
      tally: fc.record({ failures: fc.nat(9), refusals: fc.nat(30) }),
      isHeld: fc.boolean(),
    });
    const holds = (more) => {
      for (const each of mayHaveActed) expect(after(each, more).next).not.toBe('retry');
      for (const each of more.isHeld ? turnedAway : [])
        expect(after(each, more)).toMatchObject({ next: 'retry', tally: more.tally });
    };
    fc.assert(fc.property(circumstances, holds), seeded);
  });

  test('the delay has jitter, and a hopeless retry is not made', () => {
    expect([0, 1].map((random) => after(reply(503), { random }).delayMs)).toEqual([250, 500]);
    expect(after({ ...reply(429), refusal: 'quota' }).next).toBe('answer');
    expect(after(reply(503, '', [['x-should-retry', 'false']])).next).toBe('answer');
    expect(after({ ...reply(429), retryAfterMs: 30_000 }, { msLeft: 20_000 }).next).toBe('fail');
  });
});

test('any body survives being stored and shown', () => {
  const bodies = fc.oneof(
    fc.uint8Array(),
    fc.string({ unit: 'binary' }).map((text) => Buffer.from(`\ufeff${text}`)),
  );
  const survives = (body) => {
    const frame = encodeMessage({ status: 200, headers: [], body });
    const shown = replyAsOutput(frame);
    return (
      Buffer.from(shown.body, shown.encoding).equals(body) &&
      Buffer.from(body).equals(decodeMessage(frame).body)
    );
  };
  fc.assert(fc.property(bodies, survives), seeded);
});

test('a credential is starred out of a stream wherever the chunks divide it', async () => {
  const headers = { authorization: 'Bearer sk-sk-1234', 'anthropic-version': '2023-06-01' };
  const credentials = credentialsOf({ url: 'http://127.0.0.1/?key=in-the-query', headers });
  expect(credentials).toEqual(['sk-sk-1234', 'in-the-query']);
  const isMasked = async (text, size) => {
    const chunks = (text.match(new RegExp(`.{1,${size}}`, 'g')) ?? []).map((part) => Buffer.from(part));
    let masked = '';
    for await (const part of maskStream(chunks, credentials)) masked += part;
    return masked === text.replaceAll('sk-sk-1234', '*'.repeat(10));
  };
  await fc.assert(
    fc.asyncProperty(textOf('sk-', 'sk-sk-1234', '12', 'x'), fc.integer({ min: 1, max: 12 }), isMasked),
    seeded,
  );
});
