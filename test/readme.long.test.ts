// The README's own commands, as typed, in a fresh clone. Only the ports differ.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, it } from 'vitest';
import { folderWith, freePort, launch, root, until } from './support/processes.ts';

it('takes a newcomer from a clone to a vector, and then to a webhook from their own model', async () => {
  const [port, receiverPort] = [await freePort(), await freePort()];
  const readme = readFileSync(join(root, 'README.md'), 'utf8')
    .replaceAll('8080', port)
    .replaceAll('9000', receiverPort);
  const blocks = [...readme.matchAll(/```sh\n(.*?)```/gs)].map(([, block]) => block);
  const [start, embed, serveOwn, receive, queue, ...untested] = blocks;
  expect(untested).toEqual([]);

  const cwd = folderWith();
  expect(await launch('git', ['clone', '--quiet', root, cwd]).exited).toBe(0);
  const type = (block) =>
    launch('bash', ['-O', 'expand_aliases', '-ec', block], { cwd, env: { PORT: String(port) } });
  const untilItSuggestsACall = (server) =>
    server.until(() => server.output().includes('curl '), 'a curl line', 400_000);
  async function replyTo(block) {
    const curl = type(block.replace('curl', 'curl -s'));
    await curl.exited;
    return until(() => JSON.parse(curl.output()));
  }

  const quickStart = type(start);
  await untilItSuggestsACall(quickStart);
  expect(await replyTo(embed)).toHaveLength(384);
  await quickStart.killAll();

  const receiver = type(receive);
  await untilItSuggestsACall(type(serveOwn));
  const { id } = await replyTo(queue);
  const delivered = await receiver.until(() => JSON.parse(receiver.output()));
  expect([delivered.id, delivered.status, delivered.output.y.length]).toEqual([id, 'succeeded', 4]);
});
