import { expect, test } from 'vitest';
import { embeddingTask } from '../../workers/models/tasks/text/embedding.ts';
import { MINILM, resolved } from '../support/hub.ts';
import { startSluice } from '../support/sluice.ts';
import { largestGap, openTask } from './support.ts';

const CALLERS = 2000;

test('from cold, 2,000 simultaneous callers each get their own vector', async () => {
  const texts = Array.from({ length: CALLERS }, (_, n) => `Boat ${n} waits${' and waits'.repeat(n % 7)}.`);
  const { run } = await openTask(embeddingTask, await resolved({ source: MINILM }));
  const expected = (await run({ text: texts })).output;
  expect(new Set(expected.map(String)).size).toBe(CALLERS);

  const config = { server: { max_wait: '5m' }, models: { embed: { source: MINILM } } };
  const sluice = await startSluice('serve', { config, ready: false });
  const replies = await Promise.all(texts.map((text) => sluice.predict('embed', { text })));

  expect(replies.filter(({ status }) => status !== 200).map(({ text }) => text)).toEqual([]);
  const gaps = replies.map(({ body }, index) => largestGap(expected[index], body));
  expect(Math.max(...gaps)).toBeLessThan(1e-5);
});
