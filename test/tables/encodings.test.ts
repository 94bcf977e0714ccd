import { expect, test } from 'vitest';
import { textCharsetIn, toUtf8 } from '../../src/core/charset.ts';
import { valueOfFile } from '../../src/gateway/inputs/file-input.ts';
import { readSource } from '../../workers/hooks/image/source.ts';

test('a text model gets an uploaded file in the charset that it declares', () => {
  const file = { contentType: 'text/plain; charset=utf-16le', content: Buffer.from('café', 'utf16le') };
  expect(valueOfFile(file, { task: 'embedding' }, 'input')).toBe('café');
});

test("a data URI's escapes are undone, and what is not base64 is refused", async () => {
  const read = async (digits) =>
    Buffer.from(await readSource(`data:image/png;base64,${digits}`)).toString('hex');
  for (const digits of ['+/8=', '%2B%2f8%3D', '-_8', '+/\r\n8=\n']) expect(await read(digits)).toBe('fbff');
  for (const digits of ['AA AAAAAA', 'AA==AAAA', "b'AAAA'"])
    await expect(read(digits)).rejects.toThrow('not valid base64');
});

const readAs = (charset, bytes) =>
  Buffer.from(toUtf8(bytes, textCharsetIn(`text/plain; charset=${charset}`))).toString();

test.each([
  ['utf8mb4', 'café', 'utf8'],
  ['binary', 'café', 'utf8'],
  ['latin-1', 'café', 'latin1'],
  ['cp437', 'plain\r\n', 'ascii'],
  ['utf-16', '{"text":"café"}', 'utf8'],
])('a body labelled %s that can be read only one way is read', (charset, text, encoding) => {
  expect(readAs(charset, Buffer.from(text, encoding))).toBe(text);
});

test.each([
  ['cp437', 'café'],
  ['utf-7', 'caf+AOk-'],
  ['utf-32', 'a\0\0\0'],
])('a body in %s that would be misread is refused', (charset, text) => {
  expect(() => readAs(charset, Buffer.from(text, 'latin1'))).toThrow('Send the text as UTF-8');
});
