// Each vendor's rules, as pure functions.
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { upstreamSettings } from '../../src/core/config/upstreams.ts';
import { callHeaders } from '../../src/core/relay/headers.ts';
import { absoluteLinks, relayLinks } from '../../src/core/relay/links.ts';
import { parseLimits } from '../../src/core/relay/pacing.ts';
import { costOf } from '../../src/core/relay/tokens.ts';
import { usageIn } from '../../src/core/relay/usage.ts';
import { assessCall } from '../../src/core/relay/vendors/assess.ts';
import { CostForecast, leastCostOf } from '../../src/core/relay/vendors/forecast.ts';
import { enforcedLimits, vendorNameOf, vendorNames } from '../../src/core/relay/vendors/index.ts';
import { readQuotas, readReply } from '../../src/core/relay/vendors/reading.ts';
import { eventOf } from '../support/upstream.ts';
import { awsEventOf } from '../support/vendors/aws.ts';
import { mockVendors } from '../support/vendors/index.ts';

const NOW = Date.parse('2026-01-01T00:00:00Z');
const seeded = { seed: 16, numRuns: 200 };
const bytesOf = (body) => Buffer.from(typeof body === 'string' ? body : JSON.stringify(body));
const textOf = (tokens) => 'and '.repeat(tokens);
const chat = (tokens, rest?) => ({ model: 'm', messages: [{ content: textOf(tokens) }], ...rest });
const assess = (vendor, path, body = '', headers = []) =>
  assessCall(vendor, { path, headers, body: bytesOf(body) });
const sentWith = (more?) => ({
  call: { method: 'POST' },
  reserved: costOf(1000, 4000),
  limits: [],
  maxPauseMs: 300_000,
  ...more,
});

function read(vendor, status, body, headers = {}, sent?) {
  const all = Object.entries({ 'content-type': 'application/json', ...headers });
  return readReply(vendor, { status, headers: all, body: bytesOf(body) }, sentWith(sent), NOW);
}

test.each([
  ['https://api.openai.com/v1', 'openai'],
  ['https://eu.api.openai.com', 'openai'],
  ['https://team.openai.azure.com', 'azure'],
  ['https://team.services.ai.azure.com', 'azure'],
  ['https://API.Anthropic.com', 'anthropic'],
  ['https://generativelanguage.googleapis.com', 'gemini'],
  ['https://api.github.com', 'github'],
  ['https://runtime.sagemaker.eu-west-1.amazonaws.com', 'aws'],
  ['https://api.openai.com.example.org', 'generic'],
])('%s is %s', (url, vendor) => expect(vendorNameOf({ url })).toBe(vendor));

test.each([
  { aws: { service: 'bedrock-runtime', region: 'eu-west-1' } },
  { aws: { service: 'bedrock' } },
  { aws: { service: 'bedrock', region: 'eu-west-1' }, headers: { Authorization: 'Bearer x' } },
])('%o is refused', (settings) =>
  expect(upstreamSettings.safeParse({ url: 'http://127.0.0.1', ...settings }).error.issues).toHaveLength(1),
);

describe('a call', () => {
  test.each([
    ['openai', '/v1/chat/completions', chat(1000, { max_tokens: 4000 }), 4000],
    ['openai', '/v1/chat/completions', chat(1000, { max_completion_tokens: 900, n: 3 }), 2700],
    ['openai', '/v1/chat/completions', chat(1000, { max_tokens: 10 }), 1000],
    ['openai', '/v1/responses', { input: 'Hi', max_output_tokens: 500 }, 500],
    ['openai', '/v1/responses/input_tokens', { input: textOf(1000) }, 0],
    ['azure', '/openai/deployments/files/completions', chat(1000, { max_tokens: 2000, best_of: 2 }), 5000],
    ['anthropic', '/v1/messages', chat(1000, { max_tokens: 16_000 }), 1128],
    ['anthropic', '/v1/messages/count_tokens', chat(1000), 0],
    ['anthropic', '/v1/messages/batches', { requests: [{ params: chat(1000) }] }, 0],
    ['gemini', '/v1/models/m:embedContent', { content: textOf(1000) }, 1000],
    ['gemini', '/v1/models/m:countTokens', { contents: textOf(1000) }, 0],
    ['aws', '/model/m/converse', chat(1000, { inferenceConfig: { maxTokens: 500 } }), 1500],
    ['github', '/repos/a/b/issues', { body: textOf(1000) }, 0],
  ])('to %s at %s reserves its tokens (%#)', (vendor, path, body, tokens) => {
    const markup = assess(vendor, path, body).cost.tokens - tokens;
    expect(markup).toBeGreaterThanOrEqual(0);
    expect(markup).toBeLessThan(tokens ? 12 : 1);
  });

  test.each([
    ['generic', '/v1/chat', { model: 'a' }, { model: 'a' }],
    ['azure', '/openai/deployments/b/embeddings', { model: 'a' }, { model: 'b' }],
    ['azure', '/openai/v1/responses', { model: 'a' }, { model: 'a' }],
    ['gemini', '/v1beta/models/b-2.5%3AstreamGenerateContent', { model: 'a' }, { model: 'b-2.5' }],
    ['gemini', '/v1beta/openai/chat/completions', { model: 'models/a' }, { model: 'a' }],
    ['anthropic', '/v1/messages/count_tokens', { model: 'a' }, { model: 'a', quota: 'count_tokens' }],
    ['aws', '/model/arn%3Aaws%3Ap%2Fb%3A0/converse-stream', {}, { model: 'arn:aws:p/b:0' }],
    ['aws', '/endpoints/b/invocations-response-stream', { model: 'a' }, { model: 'b' }],
    ['github', '/search/code', '', { quota: 'code_search' }],
    ['github', '/api/graphql', {}, { quota: 'graphql' }],
    ['github', '/repos/a/search/issues', '', {}],
  ])('to %s at %s names its model or quota', (vendor, path, body, names) => {
    const { model, quota } = assess(vendor, path, body);
    expect({ model, quota }).toEqual(names);
  });

  test('names its model in a form', async () => {
    const form = new FormData();
    form.set('file', new Blob(['Content-Disposition: form-data; name="model"\r\n\r\nother']));
    form.set('model', 'whisper-1');
    const encoded = new Response(form);
    const call = assess('openai', '/v1/audio/transcriptions', await encoded.text(), [...encoded.headers]);
    expect(call.model).toBe('whisper-1');
  });

  test("leaves its own AWS signature behind, and nothing else of AWS's", () => {
    const signed = { authorization: 'AWS4-HMAC-SHA256 x', 'x-amz-security-token': 't', 'x-amz-target': 'a' };
    expect(callHeaders(Object.entries(signed), undefined)).toEqual([['x-amz-target', 'a']]);
  });
});

describe('a reply', () => {
  const usage = { usage: { input_tokens: 1000, cache_read_input_tokens: 7000, output_tokens: 20 } };
  const error = (message, more?) => ({ error: { message, ...more } });
  const tooLarge = error('Request too large for m on tokens per min (TPM)', { code: 'rate_limit_exceeded' });
  const gemini = (quotaId, quotaValue) =>
    error('', { details: [{ violations: [{ quotaId, quotaValue }] }, { retryDelay: '2.5s' }] });
  const spent = (seconds) => ({
    'x-ratelimit-remaining': '0',
    'x-ratelimit-reset': `${NOW / 1000 + seconds}`,
  });

  test.each([
    ['openai', 200, 5000],
    ['azure', 200, 5000],
    ['anthropic', 200, 1020],
    ['gemini', 200, 1020],
    ['generic', 200, 1020],
    ['anthropic', 400, 0],
    ['gemini', 400, 1000],
    ['openai', 429, 0],
  ])('from %s, a %i, leaves %i of 5,000 tokens charged', (vendor, status, tokens) =>
    expect(read(vendor, status, status === 200 ? usage : {}).charged.tokens).toBe(tokens),
  );

  test.each(['openai', 'azure', 'anthropic', 'gemini'])(
    'from %s is charged if its call claimed to be free, and not if it only fetched a result',
    (vendor) => {
      const charged = (call) => read(vendor, 200, usage, {}, { call, reserved: costOf(0, 0) }).charged.tokens;
      expect(charged({ method: 'POST' })).toBeGreaterThanOrEqual(1000);
      expect([charged({ method: 'GET' }), charged({ method: 'POST', quota: 'batches' })]).toEqual([0, 0]);
    },
  );

  test("is charged for Haiku 3.5's cache, and not for GitHub's 304", () => {
    expect(
      read('anthropic', 200, usage, {}, { call: { method: 'POST', model: 'claude-3-5-haiku-latest' } })
        .charged.tokens,
    ).toBe(8020);
    expect([200, 304].map((status) => read('github', status, '').charged.requests)).toEqual([1, 0]);
  });

  test.each([
    ['openai', 429, tooLarge, {}, 'permanent'],
    ['generic', 429, tooLarge, {}, 'permanent'],
    ['generic', 429, error('', { code: 'insufficient_quota' }), {}, 'quota'],
    ['generic', 403, {}, { 'retry-after': '60' }, undefined, 60_000],
    ['generic', 429, {}, { 'retry-after': '86400' }, 'rate_limit', 86_400_000],
    ['openai', 429, error('Please try again in 1m2.5s. Visit'), {}, 'rate_limit', 62_500],
    ['openai', 429, error('Please try again in 20ms.'), { 'retry-after': '1' }, 'rate_limit', 1000],
    ['openai', 400, error('Request too large'), {}, undefined],
    ['azure', 429, error('Please retry after 6 seconds.'), {}, 'rate_limit', 6000],
    ['azure', 429, {}, { 'x-ratelimit-limit-tokens': '4000' }, 'permanent'],
    ['azure', 429, {}, { 'x-ratelimit-limit-tokens': '-1' }, 'rate_limit'],
    ['anthropic', 429, {}, { 'anthropic-ratelimit-input-tokens-limit': '900' }, 'permanent'],
    ['anthropic', 429, {}, { 'anthropic-ratelimit-output-tokens-limit': '900' }, 'rate_limit'],
    ['anthropic', 400, error('Your credit balance is too low to access the API.'), {}, 'quota'],
    ['gemini', 429, gemini('InputTokensPerModelPerMinute', '3000'), {}, 'rate_limit', 2500],
    ['gemini', 429, [gemini('InputTokensPerModelPerMinute', '900')], {}, 'permanent'],
    ['gemini', 429, error('Quota exceeded for metric: m, limit: 0, model: m'), {}, 'quota'],
    ['github', 403, { message: 'Resource not accessible' }, { 'x-ratelimit-remaining': '9' }, undefined],
    ['github', 403, {}, spent(40), 'rate_limit', 40_000],
    ['github', 403, {}, spent(3000), 'quota', 3_000_000],
    ['github', 403, { message: 'You have exceeded a secondary rate limit' }, {}, 'rate_limit', 60_000],
    ['github', 200, { errors: [{ type: 'RATE_LIMITED' }] }, spent(40), 'rate_limit', 40_000],
    ['github', 200, {}, spent(40), undefined],
    ['aws', 400, { __type: 'com.amazon.coral#ThrottlingException' }, {}, 'rate_limit'],
    ['aws', 403, {}, { 'x-amzn-errortype': 'ExpiredTokenException:http://a' }, 'credentials'],
    ['aws', 424, {}, { 'x-amzn-errortype': 'ModelError' }, undefined],
  ])('from %s, a %i of %j with %o, is %s', (vendor, status, body, headers, refusal, waitMs?) => {
    const reading = read(vendor, status, body, headers);
    expect([reading.refusal, reading.waitMs]).toEqual([refusal, waitMs]);
  });

  test('that stops an account is known for what it is', () => {
    for (const [vendor, { stops }] of Object.entries(mockVendors)) {
      for (const [stop, reply] of Object.entries(stops)) {
        const expected = { key: 'credentials', secondary: 'rate_limit' }[stop] ?? 'quota';
        expect(read(vendor, ...reply).refusal, `${vendor}'s ${stop}`).toBe(expected);
      }
    }
  });

  const metadata = (made) => ({
    usageMetadata: { promptTokenCount: 7, candidatesTokenCount: made, totalTokenCount: 8 + made },
  });
  const metrics = { 'amazon-bedrock-invocationMetrics': { inputTokenCount: 7, outputTokenCount: 3 } };
  const awsStream = { 'content-type': 'application/vnd.amazon.eventstream' };

  test.each([
    ['a list', { 'content-type': 'application/json' }, bytesOf([metadata(1), metadata(2)])],
    ['events', { 'content-type': 'text/event-stream' }, bytesOf(eventOf(metadata(1)) + eventOf(metadata(2)))],
    [
      'headers',
      { 'x-amzn-bedrock-input-token-count': '7', 'x-amzn-bedrock-output-token-count': '3' },
      bytesOf(''),
    ],
    [
      "AWS's events",
      awsStream,
      Buffer.concat([awsEventOf('a', {}), awsEventOf('chunk', { bytes: btoa(JSON.stringify(metrics)) })]),
    ],
  ])('states usage in %s', (_, headers, body) =>
    expect(usageIn({ status: 200, headers: Object.entries(headers), body })).toMatchObject({
      input: 7,
      output: 3,
    }),
  );

  test('from Azure is believed about what is left, though it names no reset', () => {
    const headers = Object.entries({
      'x-ratelimit-remaining-requests': '0',
      'x-ratelimit-remaining-tokens': '5',
    });
    const resets = (vendor, ...texts) =>
      readQuotas(vendor, { status: 200, headers }, sentWith({ limits: parseLimits(texts) }), NOW).map(
        ({ resetMs }) => resetMs,
      );
    expect(resets('azure')).toEqual([10_000, 60_000]);
    expect(resets('azure', '10/s', '9000 tokens/min')).toEqual([100, 6000]);
    expect(resets('generic')).toEqual([]);
  });
});

test("Azure's requests are also kept by the second, or by ten", () => {
  const added = (vendor, text) => enforcedLimits(vendor, parseLimits([text])).slice(1);
  expect(added('azure', '600/min')).toMatchObject([{ count: 10, windowMs: 1000 }]);
  expect(added('azure', '12/min')).toMatchObject([{ count: 2, windowMs: 10_000 }]);
  expect([...added('azure', '600 tokens/min'), ...added('openai', '600/min')]).toEqual([]);
});

describe('a forecast', () => {
  const marked = (text) => [{ type: 'text', text, cache_control: { type: 'ephemeral' } }];
  const message = (body) => assess('anthropic', '/v1/messages', { model: 'm', max_tokens: 4096, ...body });
  const usage = (more) => ({ input: 0, output: 0, cacheRead: 0, cacheWritten: 0, ...more });

  test('follows the replies to like calls, and no others', () => {
    const forecast = new CostForecast();
    const call = message(chat(1000));
    forecast.learn(call, usage({ input: 1300, output: 900 }), NOW);
    expect(forecast.costOf(call, [], NOW)).toEqual(costOf(1300, 900));
    const other = message(chat(1000, { max_tokens: 50 }));
    expect(forecast.costOf(other, [], NOW)).toEqual(other.cost);
    expect(forecast.costOf(call, parseLimits(['500 output tokens/min']), NOW)['output tokens']).toBe(500);
  });

  test('leaves out a prompt while it is cached, as a conversation grows', () => {
    const forecast = new CostForecast();
    const first = message({ messages: [{ content: marked(textOf(9000)) }] });
    const next = message({ messages: [{ content: textOf(9000) }, { content: marked(textOf(500)) }] });
    const other = message({ messages: [{ content: marked(`${textOf(9000)}?`) }] });
    const inputAt = (call, ms) => Math.round(forecast.costOf(call, [], NOW + ms)['input tokens'] / 100) * 100;
    expect(inputAt(first, 0)).toBe(9000);
    forecast.learn(first, usage({ input: 9010, cacheWritten: 9000 }), NOW);
    expect([inputAt(first, 1), inputAt(next, 1), inputAt(other, 1)]).toEqual([0, 500, 9000]);
    expect(inputAt(first, 301_000)).toBe(9000);
  });

  test('lets a prompt above the limit try the cache', () => {
    const call = message(chat(10, { cache_control: { type: 'ephemeral' }, system: textOf(45_000) }));
    expect(leastCostOf(call).tokens).toBeLessThan(30);
    expect(new CostForecast().costOf(call, parseLimits(['40000 input tokens/min']), NOW).tokens).toBeLessThan(
      200,
    );
  });
});

test('links under the base URL lead back to the relay, and others are left alone', () => {
  const through = (link) =>
    absoluteLinks(
      relayLinks([['link', link]], ['link'], 'https://a.example/api?sig=s', 'up'),
      'http://me',
    )[0][1];
  expect(through('<https://a.example/api/x?page=2&sig=s>; rel="next", </api?a=1,2>; rel="last"')).toBe(
    '<http://me/relay/up/x?page=2>; rel="next", <http://me/relay/up?a=1,2>; rel="last"',
  );
  for (const link of [
    '<https://a.example/api2>',
    '<https://b.example/api/x>',
    '<?page=2>',
    '<https://>',
    'x',
  ]) {
    expect(through(link)).toBe(link);
  }
});

test('no call or reply, however odd, throws or gives a cost that is not a whole number', () => {
  const key = fc.constantFrom(
    ...[
      'model',
      'messages',
      'content',
      'text',
      'system',
      'cache_control',
      'max_tokens',
      'n',
      'error',
      'errors',
    ],
    ...['details', 'violations', 'message', 'usage', 'usageMetadata', 'input_tokens', 'total_tokens'],
  );
  const { json } = fc.letrec((tie) => ({
    json: fc.dictionary(
      key,
      fc.oneof(
        { maxDepth: 3 },
        fc.jsonValue({ maxDepth: 0 }),
        tie('json'),
        fc.array(tie('json'), { maxLength: 2 }),
      ),
      { maxKeys: 4 },
    ),
  }));
  const body = fc.oneof(json.map(bytesOf), fc.uint8Array({ maxLength: 40, max: 20 }), fc.uint8Array());
  const type = fc.constantFrom('application/json', 'text/event-stream', 'application/vnd.amazon.eventstream');
  const isSound = (vendor, body, type, status) => {
    const headers = [['content-type', type]];
    const call = assessCall(vendor, { path: '/models/m:x%', headers, body });
    const reserved = new CostForecast().costOf(call, [], NOW);
    const { charged } = readReply(vendor, { status, headers, body }, sentWith({ reserved }), NOW);
    return [reserved, charged].flatMap(Object.values).every((each) => Number.isInteger(each) && each >= 0);
  };
  const status = fc.constantFrom(200, 400, 403, 429);
  fc.assert(fc.property(fc.constantFrom(...vendorNames), body, type, status, isSound), seeded);
});
