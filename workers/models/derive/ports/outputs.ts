// Turns each output that is a list of maps or of tensors into plain tensors, and notes how to put it together again.
import { create } from '@bufbuild/protobuf';
import {
  GraphProtoSchema,
  type NodeProto,
  TensorProtoSchema,
  type ValueInfoProto,
  ValueInfoProtoSchema,
} from 'onnx-buf';
import { decodeText } from '../../../../src/core/bytes.ts';
import type { Ports } from '../../../../src/core/resolved-model.ts';
import { tensorOf } from '../../../../src/core/tensor/tensor.ts';
import { Refusal } from '../derivation.ts';
import type { OnnxFile } from '../onnx/file.ts';
import { elementTypes, findAttribute, nodeProto, opOf, tensorProto } from '../onnx/protos.ts';

/** One plain output, which copies the value `source`. */
interface Plain {
  port: ValueInfoProto;
  source: string;
  note: Ports['notes'][string];
}

const ZIPMAP = 'ai.onnx.ml.ZipMap';

/** Undefined is a variable dimension. */
function portOf(name: string, elemType: number, dims?: (number | undefined)[]): ValueInfoProto {
  const dim = dims?.map((size) =>
    size === undefined ? {} : { value: { case: 'dimValue' as const, value: BigInt(size) } },
  );
  const value = { elemType, shape: dim && { dim } };
  return create(ValueInfoProtoSchema, { name, type: { value: { case: 'tensorType', value } } });
}

/** The nodes that give `name`: its own, and then those behind each Identity. */
function producersOf(nodes: NodeProto[], name: string | undefined): NodeProto[] {
  const at = nodes.findIndex(({ output }) => output.includes(name ?? ''));
  const node = nodes[at];
  if (!node) return [];
  return opOf(node) === 'Identity' ? [node, ...producersOf(nodes.slice(0, at), node.input[0])] : [node];
}

function scoresOf(name: string, zipMap: NodeProto): Plain {
  const labels = [
    ...(findAttribute(zipMap, 'classlabels_strings')?.strings.map(decodeText) ?? []),
    ...(findAttribute(zipMap, 'classlabels_int64s')?.ints.map(String) ?? []),
  ];
  const port = portOf(name, elementTypes.float32, [undefined, labels.length]);
  return { port, source: zipMap.input[0] ?? '', note: { labels } };
}

/** For a list whose length only a run can tell: a loop joins its tensors' values, and their ranks and dimensions. */
function packSequence({ graph }: OnnxFile, name: string, elemType: number, list = name): Plain[] {
  const at = (part: string) => `${name}/packing/${part}`;
  const step = (op: string, inputs: string[], output: string) =>
    nodeProto(op, inputs.map(at), [at(output)], op === 'Concat' ? { axis: 0 } : {});
  const state = (suffix: string) => [
    portOf(at(`more${suffix}`), elementTypes.bool, []),
    portOf(at(`values${suffix}`), elemType, [undefined]),
    portOf(at(`shapes${suffix}`), elementTypes.int64, [undefined]),
  ];
  const body = create(GraphProtoSchema, {
    name: at('body'),
    input: [portOf(at('index'), elementTypes.int64, []), ...state('')],
    output: state('After'),
    node: [
      nodeProto('SequenceAt', [list, at('index')], [at('item')]),
      step('Reshape', ['item', 'flat'], 'elements'),
      step('Shape', ['item'], 'dims'),
      step('Shape', ['dims'], 'rank'),
      step('Identity', ['more'], 'moreAfter'),
      step('Concat', ['values', 'elements'], 'valuesAfter'),
      step('Concat', ['shapes', 'rank', 'dims'], 'shapesAfter'),
    ],
  });
  const empty = (part: string, dataType: number) =>
    create(TensorProtoSchema, { name: at(part), dataType, dims: [0n] });
  graph.initializer.push(
    tensorProto(at('flat'), tensorOf('int64', [1], BigInt64Array.of(-1n))),
    empty('noValues', elemType),
    empty('noShapes', elementTypes.int64),
  );
  graph.node.push(
    nodeProto('SequenceLength', [list], [at('length')]),
    nodeProto(
      'Loop',
      [at('length'), '', at('noValues'), at('noShapes')],
      [at('all/values'), at('all/shapes')],
      { body: { graph: body } },
    ),
  );
  return (['values', 'shapes'] as const).map((part) => ({
    port: portOf(`${name}.${part}`, part === 'values' ? elemType : elementTypes.int64, [undefined]),
    source: at(`all/${part}`),
    note: { sequence: { name, part } },
  }));
}

/** The name of a list of what the optional value `name` holds, which is empty if it holds nothing. */
function listOptional({ graph }: OnnxFile, name: string, elemType: number, holdsList: boolean): string {
  const at = (part: string) => `${name}/listing/${part}`;
  const value = { elemType: portOf('', elemType).type };
  const branch = (output: string, ...node: NodeProto[]) => ({
    graph: create(GraphProtoSchema, {
      name: at(output),
      node,
      output: [{ name: at(output), type: { value: { case: 'sequenceType', value } } }],
    }),
  });
  graph.node.push(
    nodeProto('OptionalHasElement', [name], [at('isThere')]),
    nodeProto('If', [at('isThere')], [at('list')], {
      then_branch: branch(
        'some',
        nodeProto('OptionalGetElement', [name], [at('held')]),
        nodeProto(holdsList ? 'Identity' : 'SequenceConstruct', [at('held')], [at('some')]),
      ),
      else_branch: branch('none', nodeProto('SequenceEmpty', [], [at('none')], { dtype: elemType })),
    }),
  );
  return at('list');
}

function replace(file: OnnxFile, { name, type }: ValueInfoProto): Plain[] {
  const { graph } = file;
  const producers = producersOf(graph.node, name);
  const origin = producers.at(-1);
  if (origin && opOf(origin) === ZIPMAP) {
    graph.node = graph.node.filter((node) => !producers.includes(node));
    graph.valueInfo = graph.valueInfo.filter(
      (info) => !producers.some(({ output }) => output.includes(info.name)),
    );
    return [scoresOf(name, origin)];
  }
  const isOptional = type?.value.case === 'optionalType';
  const held = type?.value.case === 'optionalType' ? type.value.value.elemType?.value : type?.value;
  const item = held?.case === 'sequenceType' ? held.value.elemType?.value : held;
  if (item?.case !== 'tensorType') {
    throw new Refusal(
      `The output "${name}" is not a tensor, a list of tensors or a ZipMap, so ONNX Runtime cannot hand it to Node. ` +
        'Export the graph without it, or serve it from Python.',
    );
  }
  const { elemType } = item.value;
  if (isOptional)
    return packSequence(file, name, elemType, listOptional(file, name, elemType, held !== item));
  if (!origin || opOf(origin) !== 'SequenceConstruct') return packSequence(file, name, elemType);
  return origin.input.map((source, part) => ({
    port: portOf(`${name}.${part}`, elemType),
    source,
    note: { sequence: { name, part } },
  }));
}

/** LightGBM's converter declares one label for any number of rows. */
function freeBatchDimension({ type }: ValueInfoProto): void {
  const [batch] = (type?.value.case === 'tensorType' && type.value.value.shape?.dim) || [];
  if (batch?.value.value === 1n) batch.value = { case: undefined };
}

export function makeOutputsPlain(file: OnnxFile): Ports['notes'] {
  const { graph } = file;
  const notes: Ports['notes'] = {};
  const isClassifier = graph.node.some((node) => opOf(node) === ZIPMAP);
  graph.output = graph.output.flatMap((output) => {
    if (isClassifier) freeBatchDimension(output);
    if (!output.type || output.type.value.case === 'tensorType') return output;
    return replace(file, output).map(({ port, source, note }) => {
      // skl2onnx gives a ZipMap doubles if the data frame held them.
      const [op, attributes] = note.labels ? ['Cast', { to: elementTypes.float32 }] : ['Identity'];
      graph.node.push(nodeProto(op, [source], [port.name], attributes));
      notes[port.name] = note;
      return port;
    });
  });
  // A graph of only ML operators may not import the standard ones.
  if (file.opset === 0) file.requireOpset('', 13);
  return notes;
}
