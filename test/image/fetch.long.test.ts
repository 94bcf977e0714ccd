import { expect, test } from 'vitest';
import { imageReader } from '../../workers/hooks/image/image.ts';
import { listen } from './support.ts';

test('a server that is silent, or that drips its reply, is given ten seconds in all', async () => {
  const silent = await listen(() => {});
  const dripping = await listen((_, reply) => {
    const timer = setInterval(() => reply.write('.'), 100);
    reply.on('close', () => clearInterval(timer));
  });
  const read = imageReader(['127.0.0.1'], 100);
  await Promise.all(
    [silent, dripping].map(({ url }) => expect(read(url)).rejects.toThrow(/longer than 10 s/)),
  );
});
