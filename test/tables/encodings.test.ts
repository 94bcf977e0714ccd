import { expect, test } from 'vitest';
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
