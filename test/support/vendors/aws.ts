// SageMaker's and Bedrock's runtimes, after their service models in botocore. It checks every signature, with
// code that shares nothing with Sluice's or with the library that Sluice signs with.
import { createHash, createHmac } from 'node:crypto';
import { crc32 } from 'node:zlib';
import { sendJson, startUpstream } from '../upstream.ts';
import { PARTS } from './account.ts';

export const REGION = 'eu-west-1';

const sha256 = (data) => createHash('sha256').update(data).digest('hex');
const hmac = (key, text) => createHmac('sha256', key).update(text).digest();
const encode = (text) =>
  text.replace(/[^\w.~-]/gu, (other) =>
    Buffer.from(other).toString('hex').toUpperCase().replace(/../g, '%$&'),
  );
const compare = (a, b) => (a < b ? -1 : Number(a > b));

function canonicalRequestOf({ method, url, headers, body }, signed) {
  const [path, query = ''] = url.split(/\?(.*)/);
  const pairs = [...new URLSearchParams(query)].map((pair) => pair.map(encode));
  pairs.sort((a, b) => compare(a[0], b[0]) || compare(a[1], b[1]));
  return [
    method,
    path.split('/').map(encode).join('/'),
    pairs.map((pair) => pair.join('=')).join('&'),
    ...signed.map((name) => `${name}:${headers[name]?.trim().replace(/ +/g, ' ')}`),
    '',
    signed.join(';'),
    sha256(body),
  ].join('\n');
}

/** The error's type and message, if AWS would refuse the call. */
function faultOf(call, service, accounts) {
  const [, id, day, region, signedFor, names, signature] =
    /^AWS4-HMAC-SHA256 Credential=(\w+)\/(\d+)\/([\w-]+)\/([\w-]+)\/aws4_request, SignedHeaders=(\S+), Signature=(\w+)$/.exec(
      call.headers.authorization,
    ) ?? [];
  const { secret, token } = accounts[id] ?? {};
  if (!secret || call.headers['x-amz-security-token'] !== token)
    return ['UnrecognizedClientException', 'The security token included in the request is invalid.'];

  const stamp = call.headers['x-amz-date'];
  const scope = [day, REGION, service, 'aws4_request'];
  const signed = names.split(';');
  const canonical = canonicalRequestOf(call, signed);
  const text = ['AWS4-HMAC-SHA256', stamp, scope.join('/'), sha256(canonical)].join('\n');
  const required = Object.keys(call.headers).filter((name) => /^(host$|x-amz-)/.test(name));
  const isRight =
    region === REGION &&
    signedFor === service &&
    required.every((name) => signed.includes(name)) &&
    hmac(scope.reduce(hmac, `AWS4${secret}`), text).toString('hex') === signature;
  if (!isRight) return ['InvalidSignatureException', `The Canonical String should have been '${canonical}'`];
  call.signedBy = id;
  call.signedAt = Date.parse(stamp.replace(/(....)(..)(..)T(..)(..)/, '$1-$2-$3T$4:$5:'));
  return undefined;
}

function uint32(value) {
  const bytes = Buffer.alloc(4);
  bytes.writeUInt32BE(value);
  return bytes;
}

/** One message of an event stream. */
export function awsEventOf(type, content) {
  const payload = Buffer.from(typeof content === 'string' ? content : JSON.stringify(content));
  const fields = Object.entries({ ':message-type': 'event', ':event-type': type });
  const headers = Buffer.from(
    fields.flatMap(([name, value]) => [
      name.length,
      ...Buffer.from(name),
      7,
      0,
      value.length,
      ...Buffer.from(value),
    ]),
  );
  const prelude = Buffer.concat([uint32(16 + headers.length + payload.length), uint32(headers.length)]);
  const message = Buffer.concat([prelude, uint32(crc32(prelude)), headers, payload]);
  return Buffer.concat([message, uint32(crc32(message))]);
}

const usage = { inputTokens: 7, outputTokens: 3, totalTokens: 10 };
const metrics = { latencyMs: 1 };
const chunkOf = (content) => awsEventOf('chunk', { bytes: btoa(JSON.stringify(content)) });

const streams = {
  'invocations-response-stream': PARTS.map((text) => awsEventOf('PayloadPart', text)),
  'converse-stream': [
    ...PARTS.map((text) => awsEventOf('contentBlockDelta', { contentBlockIndex: 0, delta: { text } })),
    awsEventOf('metadata', { usage, metrics }),
  ],
  'invoke-with-response-stream': [
    chunkOf({ text: PARTS[0] }),
    chunkOf({
      text: PARTS[1],
      'amazon-bedrock-invocationMetrics': { inputTokenCount: 7, outputTokenCount: 3 },
    }),
  ],
};

/**
 * `accounts` is `{accessKeyId: {secret, token?}}`. A call that passes gets `signedBy` and `signedAt`. The mock
 * throttles its next `throttles` calls, and a stream's last event waits for its `holdStream`.
 */
export async function startAws(service, accounts) {
  const refuse = (response, status, [type, message]) =>
    sendJson(response, status, { message }, { 'x-amzn-errortype': `${type}:http://internal.amazon.com/` });

  const mock = await startUpstream({
    async answer(call, response) {
      const fault = faultOf(call, service, accounts);
      if (fault) return refuse(response, 403, fault);
      if (mock.throttles-- > 0) return refuse(response, 400, ['ThrottlingException', 'Rate exceeded']);
      const operation = call.url.split('?')[0].split('/').at(-1);
      const events = streams[operation];
      if (events) {
        response.writeHead(200, { 'content-type': 'application/vnd.amazon.eventstream' });
        for (const event of events.slice(0, -1)) response.write(event);
        await mock.holdStream;
        return response.end(events.at(-1));
      }
      if (operation !== 'converse') return response.end(call.body);
      const message = { role: 'assistant', content: [{ text: PARTS.join('') }] };
      return sendJson(response, 200, { output: { message }, stopReason: 'end_turn', usage, metrics });
    },
  });
  return Object.assign(mock, { settings: { url: mock.url, aws: { service, region: REGION } } });
}
