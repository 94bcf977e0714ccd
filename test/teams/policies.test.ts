import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { parseConfig } from '../../src/core/config/parse.ts';
import { keyLimitsOf } from '../../src/core/keys/limits.ts';
import { refusalOfModels } from '../../src/core/keys/named-models.ts';
import { isAllowed } from '../../src/core/relay/allow.ts';

const seeded = { seed: 16, numRuns: 300 };

function callOf(line, body = '', headers = { 'content-type': 'application/json' }) {
  const [, method, path, query] = /^(\w+) ([^?]*)\??(.*)/.exec(line);
  return { method, path, query, headers: Object.entries(headers), body: Buffer.from(body) };
}

describe('allow', () => {
  const rules = [
    'POST /v1/chat/completions',
    'get /v1/models/*',
    'POST /v1beta/models/*:generateContent',
    '* /v1/*/ping',
  ];

  it.each([
    'POST /v1/chat/completions',
    'POST /v1/chat/completions?api-version=1',
    'GET /v1/models/org/name',
    'POST /v1beta/models/gemini-2.5-flash:generateContent',
    'PUT /v1/a%3Ab/ping',
  ])('lets %s through', (line) => expect(isAllowed(rules, callOf(line))).toBe(true));

  it.each([
    'GET /v1/chat/completions',
    'GET /v1/files',
    'GET /v1/models',
    'GET /v1/models/',
    'GET /v1/models/./',
    'POST /v1/chat/completions/abc',
    'POST /v1/chat/completionsx',
    'POST /x/v1/chat/completions',
    'POST /v1/files?/v1/chat/completions',
    'POST /v1/chat/completions?_method=DELETE',
    'POST /v1/chat/completions?a=1;%24httpMethod=GET',
    'POST /v1beta/models/a/b:generateContent',
    'POST /v1beta/models/a:countTokens',
    ...[
      'files%2Fx',
      'files%2fx',
      'files%252Fx',
      'files;',
      'files%3B',
      'files%3F',
      'files%23',
      'files%00',
      'a\\b',
      '.',
      '%2e',
      '',
    ].map((segment) => `GET /v1/${segment}/ping`),
  ])('stops %s', (line) => expect(isAllowed(rules, callOf(line))).toBe(false));

  it.each(['x-http-method-override', 'x-http-method', 'x-method-override'])(
    'stops a call with %s',
    (name) => {
      expect(isAllowed(rules, callOf('POST /v1/chat/completions', '', { [name]: 'GET' }))).toBe(false);
    },
  );

  it('takes no character of a rule for a pattern, and an empty list for nothing', () => {
    expect(isAllowed(['GET /a.b(c)'], callOf('GET /a.b(c)'))).toBe(true);
    expect(isAllowed(['GET /a.b'], callOf('GET /axb'))).toBe(false);
    expect(isAllowed([], callOf('GET /'))).toBe(false);
  });
});

describe('upstream_models', () => {
  const chat = 'POST /v1/chat/completions';
  const judge = (...call) => refusalOfModels(callOf(...call), ['small', 'vendor.small-v1:0']);
  const form = { 'content-type': 'multipart/form-data; boundary=B' };
  const partsOf = (...parts) =>
    `${parts.map(([head, value]) => `--B\r\nContent-Disposition: form-data; ${head}\r\n\r\n${value}\r\n`).join('')}--B--\r\n`;
  const model = (name) => ['name="model"', name];

  it.each([
    [chat, '{"model":"small"}'],
    [chat, '\ufeff{ "model" :\n"sm\\u0061ll" }', { 'content-type': 'application/json; charset=UTF-8' }],
    [chat, '{"model":"small"}', { 'content-type': 'application/x-www-form-urlencoded' }],
    [
      chat,
      '{"model":"small","messages":[{"content":[{"input":{"model":"Corolla"}}]}],"metadata":{"model":"x"}}',
    ],
    [
      chat,
      '{"model":"small","tools":[{"parameters":{"properties":{"model":{"enum":["T"]}},"required":["model"]}}]}',
    ],
    ['POST /v1/messages/batches', '{"requests":[{"params":{"model":"small"}}]}'],
    ['POST /v1beta/models/small:batchEmbedContents', '{"requests":[{"model":"models/small"}]}'],
    ['POST /openai/deployments/small/chat/completions?api-version=1', '{}'],
    ['POST /model/vendor.small-v1%3A0/converse', '{}'],
    ['POST /endpoints/small/invocations', '1,2,3', { 'content-type': 'text/csv' }],
    [
      'POST /v1/audio/transcriptions',
      partsOf(['name="file"; filename="a b.wav"', 'RIFF'], model('small')),
      form,
    ],
    ['GET /v1/models'],
  ])('lets %s %j through', async (...call) => expect(await judge(...call)).toBeUndefined());

  it.each([
    [chat, '{"model":"big"}'],
    [chat, '{"model":"big","model":"small"}'],
    [chat, '{"model":"small","model":"big"}'],
    [chat, '{"mod\\u0065l":"big","model":"small"}'],
    [chat, '{"model":"small","MODEL":"big"}'],
    [chat, '{"model":"small","models":["small","big"]}'],
    [chat, '{"model":"small","fallbacks":[{"model":"big"}]}'],
    [chat, '{"model":"small","tools":[{"type":"image_generation","model":"big"}]}'],
    [chat, '{"model":"small","x":"&model=big&"}', { 'content-type': 'application/x-www-form-urlencoded' }],
    [`${chat}?%6dodel=big`, '{"model":"small"}'],
    ['GET /v1/realtime?model=big'],
    ['POST /v1/messages/batches', '{"requests":[{"params":{"model":"small"}},{"params":{"model":"big"}}]}'],
    ['POST /openai/deployments/big/chat/completions', '{"model":"small"}'],
    ['POST /openai/Deployments//%62ig/chat/completions', '{"model":"small"}'],
    ['POST /v1beta/models/big:generateContent', '{"model":"small"}'],
    ['POST /endpoints/small/invocations', '{}', { 'x-amzn-sagemaker-target-model': 'big' }],
    ['POST /v1/audio/transcriptions', partsOf(model('big'), model('small')), form],
  ])('finds the other model in %s %j', async (...call) =>
    expect(await judge(...call)).toBe('the call names "big"'),
  );

  it.each([
    [chat, '{}'],
    [chat, ''],
    [chat, '{"Model":"small"}'],
    [chat, '{"x":{"model":"small"}}'],
    [chat, '{"requests":[{"params":{"model":"small"}}]}'],
    [`${chat}?model=small`, '{}'],
    [chat, '{"model":null,"model":"small"}'],
    [chat, '{"model":["small"]}'],
    [chat, '{"model":"small "}'],
    [chat, '[{"model":"small"}]'],
    [chat, '{"model":"small"}{"model":"big"}'],
    [chat, Buffer.from('{"model":"small"}', 'utf16le')],
    [chat, '{"model":"small"}', { 'content-encoding': 'gzip' }],
    [chat, '{"model":"small"}', { 'content-type': 'application/json; charset=utf-7' }],
    ['POST /openai/%64eployments/big/chat/completions', '{"model":"small"}'],
    ['POST /openai/deployments%2Fbig/chat/completions', '{"model":"small"}'],
    ['POST /openai/deployments;/big/chat/completions', '{"model":"small"}'],
    ['POST /v1/audio/transcriptions', partsOf(['name="file"', 'RIFF']), form],
    ['POST /v1/audio/transcriptions', partsOf(model('small'), [`name="x"; name*=utf-8''model`, 'big']), form],
    ['POST /v1/audio/transcriptions', partsOf(model('small'), ['name="model"; filename="m"', 'big']), form],
    ['POST /v1/audio/transcriptions', partsOf(model('small')) + partsOf(model('big')), form],
    ['DELETE /v1/files/abc'],
  ])('refuses %s %j, whose model is missing or in doubt', async (...call) =>
    expect(await judge(...call)).toBeTypeOf('string'),
  );

  it('is not misled by any text or data beside the model', () =>
    fc.assert(
      fc.asyncProperty(
        fc.jsonValue(),
        fc.string({ unit: fc.constantFrom(...'"\\{}[]:, model') }),
        async (data, text) => {
          const rest = `"messages":${JSON.stringify([data, text])},"user":${JSON.stringify(text)}`;
          expect(await judge(chat, `{${rest},"model":"small"}`)).toBeUndefined();
          expect(await judge(chat, `{${rest},"model":"big",${rest},"model":"small"}`)).toContain('"big"');
        },
      ),
      seeded,
    ));
});

describe('settings', () => {
  it('tell windows from budgets, and keep the lower of two equal limits', () => {
    const limits = keyLimitsOf(['9 tokens/min', '5 tokens/60s', '100/h', '7 output tokens/d']);
    expect(limits.map(({ text, isBudget }) => [text, isBudget])).toEqual([
      ['5 tokens/60s', false],
      ['100/h', true],
      ['7 output tokens/d', true],
    ]);
  });

  it.each([
    ['[keys.a]\nsecret = []', 'keys.a.secret: must not be empty'],
    ['[keys.a]\nsecret = ["x", 1]', 'keys.a.secret: expected text in quotes with no spaces, or a list'],
    ['[keys.a]\nrate = "1/s"', 'keys.a.secret: missing'],
    ['[keys.a]\nsecret = ["x", "y"]\n[keys.b]\nsecret = ["z", "y"]', 'the same as that of the key "a"'],
    ['[keys.a]\nsecret = "x"\nadmin = true\nmetrics_only = true', 'a key cannot be both'],
    ['[keys.a]\nsecret = "x"\nlimits = ["5 dollars/d"]', 'keys.a.limits[0]: expected a limit'],
    ['[upstreams.u]\nurl = "http://u"\nallow = ["/v1/chat"]', 'allow[0]: expected a method and a path'],
  ])('refuse %j', (text, message) => {
    expect(() => parseConfig(text, { role: 'serve', environment: {} })).toThrow(message);
  });
});
