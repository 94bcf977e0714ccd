// The real MiniLM behind `sluice serve`.
import { beforeAll, expect, test } from 'vitest';
import { MINILM } from '../support/hub.ts';
import { startSluice } from '../support/sluice.ts';
import { cosine, largestGap, references, textOf, vectorOf } from './support.ts';

let sluice;
beforeAll(async () => {
  sluice = await startSluice('serve', {
    config: { slices: { count: 1 }, models: { embed: { source: MINILM } } },
  });
});

const embed = (text) => sluice.predict('embed', { text });
const rows = references.minilm;

test('vectors match sentence-transformers alone, beside other callers, and in one list', async () => {
  const texts = rows.map((row) => textOf(row.case));
  const alone = [];
  for (const text of texts) alone.push((await embed(text)).body);
  const together = (await Promise.all(texts.map(embed))).map(({ body }) => body);
  const listed = (await embed(texts)).body;

  const { models } = (await sluice.get('/v1/status')).body;
  expect(models[0].max_batch).toBeGreaterThan(1);
  for (const vectors of [alone, together, listed]) {
    expect(vectors).toHaveLength(rows.length);
    for (const [index, row] of rows.entries()) {
      expect(cosine(vectors[index], vectorOf(row)), `case ${row.case}`).toBeGreaterThan(0.9999);
      expect(largestGap(vectors[index], alone[index])).toBeLessThan(1e-5);
    }
  }
});

test('a cut is reported, and only a cut', async () => {
  const withTokens = (count) => textOf(rows.find(({ uncut }) => uncut === count).case);
  expect((await embed(withTokens(256))).headers.get('sluice-truncated')).toBeNull();
  expect((await embed(withTokens(257))).headers.get('sluice-truncated')).toBe('true');
  const { body } = await sluice.create('embed', { text: ['Hello', withTokens(257)] }, { prefer: 'wait' });
  expect(body).toMatchObject({ metrics: { input_token_count: 259 }, truncated: true });
});

test('a plain body is the text, and a huge one is cut like any other', async () => {
  const huge = textOf(['passage', 10_000_000]);
  const { body } = await sluice.predict('embed', huge, { 'content-type': 'text/plain' });
  expect(cosine(body, vectorOf(rows.find(({ uncut }) => uncut === 257)))).toBeGreaterThan(0.9999);
});

test.each([
  [['one', '', 'three'], 'input.text[1]: expected some text, got an empty string.'],
  [['one', 'two', ' \n'], 'input.text[2]: expected some text, got only white space.'],
  [[], 'input.text: expected a list of 1 to 2048 strings, got a list of 0.'],
])('%j is refused, with the place named', async (text, detail) => {
  expect(await embed(text)).toMatchObject({ status: 422, body: { detail } });
});

test('the example that the model advertises works', async () => {
  const { body } = await sluice.get('/v1/models');
  const [{ task, example }] = body.data;
  expect(task).toBe('embedding');
  expect((await sluice.predict('embed', example)).body).toHaveLength(384);
});
