import { create, fromBinary, toBinary } from '@bufbuild/protobuf';
import {
  AttributeProto_AttributeType,
  AttributeProtoSchema,
  ModelProtoSchema,
  TypeProtoSchema,
} from 'onnx-buf';
import { beforeAll, expect, test } from 'vitest';
import { writeOnnx } from '../../scripts/onnx-writer.ts';
import { identity } from '../support/graphs.ts';
import { range } from '../support/loops.ts';
import { startSluice } from '../support/sluice.ts';
import { customer, features, fixture } from './support.ts';

function edited(bytes, change) {
  const model = fromBinary(ModelProtoSchema, bytes);
  change(model.graph);
  return toBinary(ModelProtoSchema, model);
}

/** `op` makes a value of the `kind` sequence or optional from x. */
const giving = (kind, op, attributes) =>
  edited(
    writeOnnx({
      inputs: [['x', 'float32', ['n', 'm']]],
      outputs: [['s', 'float32', ['n', 1]]],
      nodes: [[op, ['x'], ['s'], attributes]],
    }),
    ({ output: [s] }) => {
      s.type = create(TypeProtoSchema, { value: { case: kind, value: { elemType: s.type } } });
    },
  );

/** No probe holds this separator. */
const oddSplit = edited(fixture('split'), ({ node: [split] }) => {
  const delimiter = { name: 'delimiter', type: AttributeProto_AttributeType.STRING, s: Buffer.from('<sep>') };
  split.attribute.push(create(AttributeProtoSchema, delimiter));
});

let sluice;
const statusOf = async (model) =>
  (await sluice.get('/v1/status')).body.models.find(({ name }) => name === model);
const answer = async (...call) => {
  const { body, status, text } = await sluice.predict(...call);
  expect(status, text).toBe(200);
  return body;
};
const near = (value) => expect.closeTo(value, 5);

beforeAll(async () => {
  const names = ['sk', 'lgb', 'seqout', 'split', 'unk', 'init', 'optin'];
  const graphs = {
    ...Object.fromEntries(names.map((name) => [name, fixture(name)])),
    columns: giving('sequenceType', 'SplitToSequence', { axis: 1 }),
    maybe: giving('optionalType', 'Optional'),
    odd: oddSplit,
    single: identity('float32', [1, 2]),
    misnamed: identity('float32', ['n', 2]),
  };
  const models = { lgb: { features }, single: { features: ['a', 'b'] }, misnamed: { features } };
  sluice = await startSluice('serve', { config: { slices: { count: 1 }, models }, graphs });
  const states = async () => (await sluice.get('/v1/status')).body.models.map(({ state }) => state);
  await sluice.until(async () => !(await states()).includes('loading'), 'the models to load', 150_000);
}, 300_000);

test('a pipeline takes a record or a list, on every route, and gives its probabilities', async () => {
  const outputs = [0.094267, 0.28181].map((churn) => ({
    output_label: 'stay',
    output_probability: { churn: near(churn), stay: near(1 - churn) },
  }));
  const records = [customer, { ...customer, income: null }];
  expect(await answer('sk', customer)).toEqual(outputs[0]);
  expect(await answer('sk', records)).toEqual(outputs);
  expect(await answer('sk', JSON.stringify(records))).toEqual(outputs);
  expect(await answer('sk', [])).toEqual([]);
  expect((await sluice.create('sk', records, { prefer: 'wait' })).body.output).toEqual(outputs);
  expect((await sluice.post('/invocations?model_name=sk', { inputs: records })).body).toEqual(outputs);
  expect((await statusOf('sk')).max_batch).toBeGreaterThan(1);
});

test('features name the columns, and a missing number is null or a bare NaN', async () => {
  expect((await answer('lgb', { tenure: 4, age: 70, income: 58.44 })).probabilities[1]).toEqual(
    near(0.188341),
  );
  const bare = '{"age": 34.0, "income": NaN, "tenure": 2.0}';
  const { body } = await sluice.predict('lgb', bare, { 'idempotency-key': 'bare' });
  expect(body).toEqual({ label: 1, probabilities: { 0: near(0.246847), 1: near(0.753153) } });
  expect((await sluice.get('/v1/predictions')).body.results[0].input).toEqual({
    age: 34,
    income: null,
    tenure: 2,
  });
  const { example } = (await sluice.get('/v1/models/lgb')).body;
  expect(Object.keys(example)).toEqual(features);
  expect(
    await answer('single', [
      { b: 2, a: 1 },
      { a: 3, b: 4 },
    ]),
  ).toEqual([{ y: [1, 2] }, { y: [3, 4] }]);
  expect((await statusOf('misnamed')).error).toContain('`features` has 3 names');
});

test('a long list is answered in order, as each record is alone', async () => {
  const records = range(3000).map((n) => ({ age: n % 80, income: n % 97, tenure: n % 11 }));
  const outputs = await answer('lgb', records);
  for (const n of [0, 255, 256, 1234, 2999]) {
    const { label, probabilities } = await answer('lgb', records[n]);
    expect(outputs[n]).toEqual({
      label,
      probabilities: { 0: near(probabilities[0]), 1: near(probabilities[1]) },
    });
  }
});

test('a ZipMap is a list of objects for tensors, and a float tensor on /v2', async () => {
  const rows = [
    [70, 58.44, 4],
    [34, null, 2],
  ];
  const { probabilities } = await answer('lgb', { input: rows });
  expect(probabilities.map((scores) => scores[1])).toEqual([near(0.188341), near(0.753153)]);
  const inputs = [{ name: 'input', datatype: 'FP32', shape: [2, 3], data: rows }];
  const { outputs } = (await sluice.post('/v2/models/lgb/infer', { inputs })).body;
  expect(outputs[1]).toMatchObject({ name: 'probabilities', datatype: 'FP32', shape: [2, 2] });
  expect((await sluice.get('/v2/models/lgb/config')).body.max_batch_size).toBeGreaterThan(1);
});

test('a sequence comes back as a list, and what cannot come back is refused by name', async () => {
  expect(await answer('seqout', { x: [1, 2, 3] })).toEqual({
    y: [-1, -2, -3],
    s: [
      [1, 2, 3],
      [-1, -2, -3],
    ],
  });
  expect(
    await answer('columns', {
      x: [
        [1, 2, 3],
        [4, 5, 6],
      ],
    }),
  ).toEqual({
    s: [
      [[1], [4]],
      [[2], [5]],
      [[3], [6]],
    ],
  });
  expect(await answer('maybe', { x: [[1, 2]] })).toEqual({ s: [[[1, 2]]] });
});

test('the check decides whether a graph batches, whatever its dimensions are called', async () => {
  expect((await statusOf('unk')).max_batch).toBeGreaterThan(1);
  expect((await statusOf('split')).unbatched_because).toContain('words changed');
});

test.each([
  ['split', ' '],
  ['odd', '<sep>'],
])('%s never pads a row to its neighbour', async (model, separator) => {
  const lists = range(40).map((n) => (n % 2 ? ['red', 'fox'] : ['a', 'b', 'c', 'd', 'e']));
  const texts = lists.map((words) => ({ text: words.join(separator) }));
  expect((await answer(model, texts)).map(({ words }) => words)).toEqual(lists);
  const replies = await Promise.all(texts.map((text) => answer(model, text)));
  expect(replies.map(({ words }) => words)).toEqual(lists);
});

test("an input with a default may be given or left out, and never reaches another caller's rows", async () => {
  const gains = range(30).map((n) => (n % 3 ? n : undefined));
  const replies = await Promise.all(
    gains.map((gain) => answer('init', { x: [[1, 2, 3]], gain: gain && [gain] })),
  );
  expect(replies).toEqual(gains.map((gain = 2) => ({ y: [[gain, 2 * gain, 3 * gain]] })));
  expect(await answer('optin', { x: [[1, 2, 3]] })).toEqual({ y: [[-1, -2, -3]], has: false });
  expect((await answer('optin', { x: [[1, 2, 3]], b: [0, 0, 0] })).has).toBe(true);
});

test('an empty batch is answered as on /v2', async () => {
  expect(await answer('init', { x: [] })).toEqual({ y: [] });
});
