import { request } from 'node:http';
import { gzipSync } from 'node:zlib';
import { beforeAll, expect, test } from 'vitest';
import { identity } from '../support/graphs.ts';
import { startSluice } from '../support/sluice.ts';

const ECHO = `
def predict(model, inputs):
    return [each.hex() if isinstance(each, bytes) else each for each in inputs]

def load(options):
    return None
`;

let sluice;
beforeAll(async () => {
  sluice = await startSluice('serve', {
    config: { slices: { count: 1 }, models: { echo: { source: './echo.py' } } },
    graphs: { same: identity('string', ['n']) },
    files: { 'echo.py': ECHO },
  });
}, 180_000);

const latin = (text) => Buffer.from(text, 'latin1');
const utf16 = (text) => Buffer.from(text, 'utf16le');
const typed = (type, more) => ({ 'content-type': type, ...more });
const FORM = 'application/x-www-form-urlencoded';

/** Each part is its name with any further headers, and its bytes. */
function multipart(parts, parameters = '') {
  const pieces = parts.flatMap(([head, content]) => [
    Buffer.from(`--edge\r\nContent-Disposition: form-data; ${head}\r\n\r\n`),
    Buffer.from(content),
    Buffer.from('\r\n'),
  ]);
  return [
    Buffer.concat([...pieces, Buffer.from('--edge--\r\n')]),
    typed(`multipart/form-data; boundary=edge${parameters}`),
  ];
}

test.each([
  ['Latin-1 that is also valid UTF-8', latin('Ã©'), typed('text/plain; charset=ISO-8859-1'), 'Ã©'],
  ['windows-1252', latin('\x80 \x93é'), typed('text/plain;charset="windows-1252"'), '€ “é'],
  ['UTF-16 with no mark', utf16('plain'), typed('text/plain; charset=utf-16le'), 'plain'],
  [
    "Java's UTF-16",
    utf16('\uFEFF{"a":"猫"}').swap16(),
    typed('application/json; charset=UTF-16'),
    { a: '猫' },
  ],
  [
    'Shift JIS, compressed',
    gzipSync(latin('\x94L')),
    typed('text/plain; charset=shift_jis', { 'content-encoding': 'x-gzip' }),
    '猫',
  ],
  ['a large text', latin('é'.repeat(300_000)), typed('text/plain; charset=latin1'), 'é'.repeat(300_000)],
  ['an image with a charset', latin('\xff\0'), typed('image/png; charset=ISO-8859-1'), 'ff00'],
  ['a JSON list as text', '["I love it","awful"]', typed('text/plain'), ['I love it', 'awful']],
  ['text in brackets', '["Yes"] she said', typed('text/plain'), '["Yes"] she said'],
  ['a form with a charset', 'text=caf%E9', typed(`${FORM}; charset=ISO-8859-1`), { text: 'café' }],
  [
    'a part with a charset',
    ...multipart([['name="a"\r\nContent-Type: text/plain; charset=latin1', latin('é')]]),
    { a: 'é' },
  ],
  ['a multipart form with a charset', ...multipart([['name="data"', latin('é')]], '; charset=latin1'), 'é'],
  [
    'a _charset_ field',
    ...multipart([
      ['name="_charset_"', 'latin1'],
      ['name="a"', latin('é')],
    ]),
    { a: 'é' },
  ],
  [
    'a part in base64',
    ...multipart([['name="a"\r\nContent-Transfer-Encoding: base64', 'w6\r\nk=']]),
    { a: 'é' },
  ],
  [
    'bytes in a part with no file name',
    ...multipart([['name="data"', latin('\xff\0')]], '; charset=latin1'),
    'ff00',
  ],
  ['a part of JSON', ...multipart([['name="data"\r\nContent-Type: application/json', '[1]']]), [1]],
  [
    'a file with a charset',
    ...multipart([['name="a"; filename="a"\r\nContent-Type: text/plain; charset=latin1', latin('é')]]),
    { a: 'data:text/plain;charset=latin1;base64,6Q==' },
  ],
])('%s is read as it declares', async (_, body, headers, got) => {
  for (const path of ['/predictions/echo', '/invocations?model_name=echo'])
    expect((await sluice.post(path, body, headers)).body).toEqual(got);
});

test('every JSON route reads the charset', async () => {
  const post = async (path, value) =>
    (
      await sluice.post(
        path,
        latin(JSON.stringify(value)),
        typed('application/json; charset=latin1', { prefer: 'wait' }),
      )
    ).body;
  expect((await post('/v1/predictions', { model: 'same', input: { x: ['é'] } })).output).toEqual({
    y: ['é'],
  });
  const inputs = [{ name: 'x', datatype: 'BYTES', shape: [1], data: ['é'] }];
  expect((await post('/v2/models/same/infer', { inputs })).outputs[0].data).toEqual(['é']);
  expect((await post('/v1/embeddings', { model: 'é', input: 'a' })).error.message).toContain('"é"');
});

test.each([
  ['echo', 'a', typed('text/plain; charset=utf-7'), 415, 'charset'],
  ['echo', 'odd', typed('text/plain; charset=utf-16le'), 400, 'not in the charset'],
  [
    'echo',
    'YQ==',
    typed('text/plain', { 'content-transfer-encoding': 'base64' }),
    415,
    'Content-Transfer-Encoding',
  ],
  ['echo', ...multipart([['name="a"', latin('é')]]), 422, 'UTF-8'],
  [
    'echo',
    ...multipart([['name="a"\r\nContent-Transfer-Encoding: quoted-printable', '=C3=A9']]),
    415,
    'binary or base64',
  ],
  ['echo', ...multipart([['name="a"\r\nContent-Transfer-Encoding: base64', 'a b!']]), 400, 'base64'],
  [
    'echo',
    ...multipart([['name="a"; filename="a"\r\nContent-Encoding: gzip', gzipSync('a')]]),
    415,
    'whole body',
  ],
  ['same', 'text\none\ntwo', typed('text/csv'), 415, 'sluice predict'],
  ['same', '"one"\n"two"', typed('application/x-ndjson'), 415, 'sluice predict'],
  [
    'same',
    ...multipart([['name="data"; filename="a.csv"\r\nContent-Type: text/csv', 'a\nb']]),
    415,
    'sluice predict',
  ],
  ['same', 'inputs=I+love+it', typed(FORM), 415, 'a form'],
])('what cannot be read as it declares is refused (%#)', async (model, body, headers, status, words) => {
  const reply = await sluice.predict(model, body, headers);
  expect([reply.status, reply.body.detail]).toEqual([status, expect.stringContaining(words)]);
});

test('a transfer coding that the server does not undo is refused', async () => {
  const options = { method: 'POST', headers: { 'transfer-encoding': 'gzip, chunked' } };
  const reply = await new Promise((resolve, reject) => {
    request(`${sluice.url}/predictions/echo`, options, resolve).on('error', reject).end(gzipSync('a'));
  });
  expect(reply.resume().statusCode).toBe(415);
});
