import { cpSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { clientOf } from '../support/client.ts';
import { folderWith, freePort, root } from '../support/processes.ts';
import { runSluice } from '../support/sluice.ts';

test('the search example retrieves and reranks', async () => {
  const [cwd, port] = [folderWith(), await freePort()];
  cpSync(join(root, 'examples/search'), cwd, { recursive: true });
  const sluice = await runSluice(['serve', '--port', String(port)], { cwd });
  const client = clientOf(`http://127.0.0.1:${port}`);
  await sluice.until(async () => (await client.get('/readyz')).status === 200, 'both models', 300_000);

  const best = { 'How long should I boil an egg?': 'six minutes', 'fix a flat tyre': 'puncture' };
  for (const [query, words] of Object.entries(best)) {
    const { body } = await client.predict('search', { query });
    expect(body).toHaveLength(2);
    expect(body[0].text).toContain(words);
    expect(body[0].score).toBeGreaterThan(body[1].score);
  }
  expect((await client.predict('search', { q: 'egg' })).status).toBe(422);
});
