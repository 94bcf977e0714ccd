import { Readable } from 'node:stream';
import { parse } from 'csv-parse/sync';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { rowsOf } from '../../src/bulk/formats.ts';
import { csvFormat } from '../../src/cli/commands/predict/csv.ts';

const graph = (...inputs) => ({
  name: 'm',
  task: 'tensor',
  signature: {
    inputs: inputs.map(([name, type, shape = [''], features]) => ({ name, type, shape, features })),
  },
});
const featured = graph(['input', 'float32', ['', 2], ['age', 'income']]);
const floats = graph(['a', 'float32'], ['b', 'float32']);
const mixed = graph(['n', 'int64'], ['plan', 'string']);

/** Each row's input or problem, and what the user was told. */
async function read(model, contents, flags = {}, chunkBytes = 1000) {
  const bytes = Buffer.from(contents);
  const chunks = [];
  for (let at = 0; at < bytes.length; at += chunkBytes) chunks.push(bytes.subarray(at, at + chunkBytes));
  const [rows, notes] = [[], []];
  for await (const row of rowsOf(Readable.from(chunks), '', {
    model,
    flags,
    note: (text) => notes.push(text),
  }))
    rows.push(
      await Promise.resolve()
        .then(row.input)
        .catch(({ message }) => message),
    );
  return { rows, notes: notes.join('\n') };
}

test.each([
  ['Income,note,AGE\n2,x,1\n', {}, { age: 1, income: 2 }],
  ['pay,years\n2,1\n', { column: 'years,pay' }, { age: 1, income: 2 }],
  ['age,income\nTrue,#N/A\n', {}, { age: 1, income: null }],
  ['{"id":7,"income":NaN,"age":1}', {}, { age: 1, income: null }],
  ['1,2\n', {}, { input: [1, 2] }],
  ['1,\n', {}, { input: [1, null] }],
  ['input\n"[1,2]"\n', {}, { input: [1, 2] }],
  ['{"input":[1,2]}\n', {}, { input: [1, 2] }],
  ['[1,2]\n', {}, { input: [1, 2] }],
])('features are found in %j', async (contents, flags, row) => {
  expect((await read(featured, contents, flags)).rows).toEqual([row]);
});

test.each([
  [featured, 'age,pay\n1,2\n', 'income'],
  [featured, 'years,pay\n1,2\n', 'age'],
  [mixed, 'n,tier\n1,pro\n', 'plan'],
  [mixed, 'count,tier\n1,pro\n', 'n'],
])('a column that a table lacks is named (%#)', async (model, contents, name) => {
  await expect(read(model, contents)).rejects.toThrow(`There is no column "${name}"`);
});

test.each([
  ['a;b\n1.234;2\n', floats, 'thousands'],
  ['a;b\n1.234;2,5\n', floats, 'thousands'],
  ['a\tb\n1.234\t1.234,50\n', floats, 'thousands'],
  ['a\tb\n1.234\t1.000.000\n', floats, 'thousands'],
  ['a;b\n1,234;2\n', floats, 'thousands'],
  ['a,b\n"1,234.5",2\n', floats, 'thousands'],
  ['a,b\n1 234,2\n', floats, 'expected a number'],
  ['a,b\n(5),2\n', floats, 'expected a number'],
  ['n,plan\n2.000,pro\n', mixed, 'thousands'],
  ['n,plan\n,pro\n', mixed, 'Write the value that stood for it'],
])('the number in %j is not guessed at', async (contents, model, words) => {
  expect((await read(model, contents)).rows).toEqual([expect.stringContaining(words)]);
});

test('a number is read where the table, its custom or an option settles it, and a guess is told', async () => {
  for (const [contents, flags] of [
    ['a;b\n1.234;0.5'],
    ['a;b\n1,234;0,5'],
    ['a,b\n1.234,2'],
    ['a;b\n1.234;2', { decimal: '.' }],
  ])
    expect(await read(floats, contents, flags)).toMatchObject({ rows: [{ a: 1.234 }], notes: '' });
  expect((await read(floats, 'a\tb\n1.234\t2')).notes).toContain('"1.234"');
  expect((await read(floats, 'a,b\n1,2\n,\n')).notes).toContain('line 3');
  expect((await read(mixed, 'n,plan\n007,007\n1,NA')).rows).toEqual([
    { n: 7n, plan: '007' },
    { n: 1n, plan: 'NA' },
  ]);
});

test('an optional input is sent if the file has it', async () => {
  const model = graph(['x', 'float32', ['', 2]]);
  model.signature.optional = [{ name: 'gain', type: 'float32', shape: [1] }];
  expect((await read(model, 'a,gain,b\n1,9,2')).rows).toEqual([{ x: [1, 2], gain: 9 }]);
  expect((await read(model, '{"x":[1,2],"gain":[9]}\n{"x":[1,2]}')).rows).toEqual([
    { x: [1, 2], gain: [9] },
    { x: [1, 2] },
  ]);
});

test('a text is kept as it is when asked, and otherwise any change is told', async () => {
  const text = fc.string({ unit: fc.constantFrom(...'aé ,\t"\r\n') });
  await fc.assert(
    fc.asyncProperty(
      text,
      fc.constantFrom('\n', '\r\n', '\r'),
      fc.integer({ min: 1, max: 9 }),
      async (plan, ending, chunkBytes) => {
        const cell = /[",\r\n]/.test(plan) ? `"${plan.replaceAll('"', '""')}"` : plan;
        const contents = ['n,plan', `"1",${cell}`, ''].join(ending);
        const kept = await read(mixed, contents, { keepText: true }, chunkBytes);
        expect(kept).toEqual({ rows: [{ n: 1n, plan }], notes: '' });
        const { rows, notes } = await read(mixed, contents, {}, chunkBytes);
        expect(notes.includes('--keep-text')).toBe(rows[0].plan !== plan);
      },
    ),
    { seed: 1, numRuns: 50 },
  );
});

test('outputs are spread over columns, and no text is left to run as a formula', () => {
  const outputs = [
    { name: 'id', shape: [1] },
    { name: '=p', shape: ['', 2], labels: ['no', 'yes'] },
    { name: 'pair', shape: ['', 2] },
    { name: 'any', shape: ['', ''] },
  ];
  const notes = [];
  const { heading, write } = csvFormat({ task: 'tensor', signature: { outputs } }, ',', (text) =>
    notes.push(text),
  );
  const output = { id: '@SUM(A1)', '=p': { yes: 0.75, no: 0.25 }, pair: [-1, 2], any: [1, -2] };
  const written =
    heading +
    write({ row: 1, id: '-5', output }) +
    write({ row: 2, id: ' =1+1', line: 3, error: 'a;-b "c"', code: 'x' });
  expect(parse(written)).toEqual([
    [
      'row',
      'id',
      'output.id',
      "'=p.no",
      "'=p.yes",
      'pair.0',
      'pair.1',
      'any',
      'truncated',
      'line',
      'error',
      'code',
    ],
    ['1', '-5', "'@SUM(A1)", '0.25', '0.75', '-1', '2', '[1,-2]', '', '', '', ''],
    ['2', "' =1+1", '', '', '', '', '', '', '', '3', 'a;\'-b "c"', 'x'],
  ]);
  expect(notes).toHaveLength(1);
});

const withWeight = graph(['x', 'float32', ['', 2]]);
withWeight.signature.optional = [{ name: 'B', type: 'float32', shape: [1] }];
const entities = { ...graph(['input_ids', 'int64', ['', '']]), task: 'token-classification' };

test.each([
  ['a column named like a weight is a feature', withWeight, 'a,b\n1,2\n', { x: [1, 2] }],
  ['a column to spare replaces that weight', withWeight, 'a,c,b\n1,2,3\n', { x: [1, 2], B: 3 }],
  ['a header may name sodium', withWeight, 'Na,K\n1,2\n', { x: [1, 2] }],
  ['a first row may lack values', withWeight, 'NA,null\n', { x: [null, null] }],
  ['token ids are tensors in JSON', entities, '{"input_ids":[1,2]}\n', { input_ids: [1, 2] }],
  ['token ids are tensors in a table', entities, 'id,input_ids\n7,"[1,2]"\n', { input_ids: [1, 2] }],
  ['their model takes text too', entities, '{"text":"a"}\n', { text: 'a' }],
])('%s', async (_, model, contents, row) => {
  const flags = contents.startsWith('{') ? {} : { format: 'csv' };
  expect((await read(model, contents, flags)).rows).toEqual([row]);
});

test('an id is never changed, since it is a key to join on', async () => {
  const reading = { model: withWeight, flags: {}, note() {} };
  const { value } = await rowsOf(Readable.from([Buffer.from('id,a,b\n 7,1,2\n')]), '', reading).next();
  expect(value.id).toBe(' 7');
});
