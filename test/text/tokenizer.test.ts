import fc from 'fast-check';
import { beforeAll, expect, test } from 'vitest';
import { loadTokenizer, shareRoom } from '../../workers/models/tasks/text/tokenizer.ts';
import { MINILM, resolved } from '../support/hub.ts';
import { folderWith } from '../support/processes.ts';
import { expectPythonIds, references, source, textOf } from './support.ts';

let folders;
let tokenizer;
beforeAll(async () => {
  ({ folders } = await resolved({ source: MINILM }));
  tokenizer = await loadTokenizer(folders);
});

const folderOf = (name, contents) => folderWith({ [name]: JSON.stringify(contents) });

test("ids are Python's for odd characters, and at 255, 256, 257 and 25,600 tokens", () => {
  const lengths = references.minilm.map(({ uncut }) => uncut);
  expect(lengths).toEqual(expect.arrayContaining([255, 256, 257]));
  expect(Math.max(...lengths)).toBeGreaterThan(25_600);
  expectPythonIds(tokenizer, references.minilm, 256);
});

test.each(references.smallTokenizers)('$name splits as in Python', async ({ file, cases }) => {
  const small = await loadTokenizer([folderOf('tokenizer.json', file)]);
  for (const [text, ids] of cases) expect(small.encode(text, 100).ids).toEqual(ids);
});

test('a pair is cut as Python cuts it', () => {
  // The reranker of the references has the same vocabulary.
  for (const { query, cases, lengths } of references.rankings) {
    const encode = tokenizer.pairWith(typeof query === 'string' ? query : textOf(query), 512);
    const counts = cases.map((which) => {
      const { types } = encode(textOf(which));
      return [0, 1].map((side) => types.filter((type) => type === side).length);
    });
    expect(counts).toEqual(lengths);
  }
});

test('a pair fills its room and never passes it', () => {
  fc.assert(
    fc.property(fc.nat(40), fc.nat(40), fc.nat(40), (first, second, room) => {
      const [a, b] = shareRoom(first, second, room);
      return a <= first && b <= second && a + b === Math.min(room, first + second);
    }),
    { seed: 1, numRuns: 1000 },
  );
});

test.each(['right', 'left'])(
  'reading part of a long text changes no id, when cut on the %s',
  async (side) => {
    const cutter = await loadTokenizer([
      folderOf('tokenizer_config.json', { truncation_side: side }),
      ...folders,
    ]);
    const stretch = fc.tuple(
      fc.constantFrom(' ', 'x', 'q7', '\u0301', '𠀀', '[SEP]', ...source.texts),
      fc.nat(300),
    );
    fc.assert(
      fc.property(
        fc.array(stretch, { maxLength: 6 }),
        fc.integer({ min: 3, max: 200 }),
        (stretches, limit) => {
          const text = stretches.map(([unit, count]) => ''.padEnd(count * 3, unit)).join('');
          const [open, ...all] = cutter.encode(text, 1e6).ids;
          const close = all.pop();
          const kept = side === 'right' ? all.slice(0, limit - 2) : all.slice(2 - limit);
          expect(cutter.encode(text, limit)).toMatchObject({
            ids: [open, ...kept, close],
            truncated: all.length > limit - 2,
          });
        },
      ),
      { seed: 1 },
    );
  },
);

test('text that gives no tokens is read only so far, and then counts as cut', () => {
  const spaced = (count) => tokenizer.encode(`one${' '.repeat(count)}two`, 256);
  expect(spaced(200_000)).toEqual(tokenizer.encode('one two', 256));
  expect(spaced(30_000_000)).toEqual({ ...tokenizer.encode('one', 256), truncated: true });
});

test('lower-casing can be added to a cased tokenizer', async () => {
  const folder = folderOf('tokenizer.json', { model: { vocab: { '?': 0, gate: 1 }, unk_token: '?' } });
  const idsOf = async (lowerCase) => (await loadTokenizer([folder], { lowerCase })).encode('GATE', 9).ids;
  expect([await idsOf(false), await idsOf(true)]).toEqual([[0], [1]]);
});

// The ids are AutoTokenizer's, in transformers 5.27.
test.each([
  [{}, [4796, 7668, 1746, 1799]],
  [{ do_lower_case: false }, [100, 100, 1746, 1799]],
  [{ strip_accents: false }, [4796, 100, 1746, 1799]],
  [{ tokenize_chinese_chars: false }, [4796, 7668, 1746, 30325]],
  [{ do_lower_case: false, tokenizer_class: 'PreTrainedTokenizerFast' }, [4796, 7668, 1746, 1799]],
])('tokenizer_config.json with %j has the say that it has in Python', async (config, ids) => {
  const configured = await loadTokenizer([folderOf('tokenizer_config.json', config), ...folders]);
  expect(configured.encode('Gate café 中国', 9).ids).toEqual([101, ...ids, 102]);
});

test('a tokenizer that is missing or unknown is explained', async () => {
  await expect(loadTokenizer([folderWith()])).rejects.toThrow(/no tokenizer.json in .*save_pretrained/);
  const folder = folderOf('tokenizer.json', { model: { vocab: {} }, normalizer: { type: 'Nmt' } });
  await expect(loadTokenizer([folder])).rejects.toThrow(/Nmt.*\.py source/);
});
