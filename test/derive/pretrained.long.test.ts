import { afterEach, expect, test } from 'vitest';
import { cleanUp } from '../support/processes.ts';
import { cosines, mean, sameBest, sameOrder, serveBoth, workloads } from './pretrained.ts';

afterEach(cleanUp);

async function expectBatched({ get }, measure) {
  const { models } = (await get('/v1/status')).body;
  expect(models.find(({ name }) => name === 'int8')).toMatchObject({
    unbatched_because: null,
    agreement: { measure },
  });
}

test("int8 embeddings are close to float32's, and the same alone as in a batch", async () => {
  const { sluice, answers } = await serveBoth(workloads.embedding);
  const batched = await answers('int8');
  const toOriginal = cosines(await answers('float32'), batched);
  expect(mean(toOriginal)).toBeGreaterThanOrEqual(0.998);
  expect(Math.min(...toOriginal)).toBeGreaterThanOrEqual(0.99);
  expect(Math.min(...cosines(await answers('int8', 1), batched))).toBeGreaterThanOrEqual(0.9999);
  await expectBatched(sluice, 'cosine');
});

test('an int8 reranker keeps the order', async () => {
  const { sluice, answers } = await serveBoth(workloads.rerank);
  const [original, quantised] = [await answers('float32'), await answers('int8')];
  expect(sameOrder(original, quantised)).toBeGreaterThanOrEqual(0.95);
  expect(sameBest(original, quantised, 'index')).toBeGreaterThanOrEqual(0.95);
  await expectBatched(sluice, 'rank');
});

test('an int8 classifier changes only labels that were in doubt', async () => {
  const { sluice, answers } = await serveBoth(workloads.classification);
  const [original, quantised] = [await answers('float32'), await answers('int8')];
  expect(sameBest(original, quantised, 'label')).toBeGreaterThanOrEqual(0.95);
  expect(original.filter(([{ label, score }], n) => score > 0.75 && label !== quantised[n][0].label)).toEqual(
    [],
  );
  await expectBatched(sluice, 'label');
});
