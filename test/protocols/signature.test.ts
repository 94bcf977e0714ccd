import { expect, test } from 'vitest';
import { parseSignature, verifySignature } from '../../src/gateway/http/aws-signature.ts';

// "get-vanilla", from AWS's test suite for Signature Version 4.
const SECRET = 'wJalrXUtnFEMI/K7MDENG+bPxRfiCYEXAMPLEKEY';
const SIGNED_AT = Date.parse('2015-08-30T12:36:00Z');
const signature = parseSignature(
  'AWS4-HMAC-SHA256 Credential=AKIDEXAMPLE/20150830/us-east-1/service/aws4_request, SignedHeaders=host;x-amz-date, Signature=5fa00fa31553b73ebf1942676e86291e8372ff2a2260956d9b8aae1d763fbf31',
);

function verify({ path = '/', body = '', secret = SECRET, minutesLater = 0, ...changed } = {}) {
  const headers = { host: 'example.amazonaws.com', 'x-amz-date': '20150830T123600Z', ...changed };
  const url = new URL(path, 'http://localhost');
  const request = { method: 'GET', url, header: (name) => headers[name], body: Buffer.from(body) };
  return verifySignature(request, signature, secret, SIGNED_AT + minutesLater * 60_000);
}

test.each([0, 14, -14])('a signature holds %i minutes after it was made', async (minutesLater) => {
  await expect(verify({ minutesLater })).resolves.toBeUndefined();
});

test.each([
  { minutesLater: 16 },
  { minutesLater: -16 },
  { 'x-amz-date': 'soon' },
  { path: '/other' },
  { path: '/?a=1' },
  { host: 'localhost' },
  { body: 'a' },
  { secret: 'another' },
])('it does not hold with %j', async (change) => {
  await expect(verify(change)).rejects.toMatchObject({ code: 'unauthorized' });
});
