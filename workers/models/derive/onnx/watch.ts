// Runs a graph to see the values inside it. Each function writes the graph to `path`, beside which
// `file` then has its weights.
import { create } from '@bufbuild/protobuf';
import { type NodeProto, ValueInfoProtoSchema } from 'onnx-buf';
import { type Tensor, type Tensors, valuesOf } from '../../../../src/core/tensor/tensor.ts';
import { loadGraph } from '../../../engine/onnx.ts';
import type { OnnxFile } from './file.ts';
import { elementTypes, nodeProto } from './protos.ts';

export const openOnCpu = (path: string) => loadGraph({ path, threads: 1, provider: 'cpu' });

interface Probe {
  outputs: string[];
  elemType: number;
  nodes?: NodeProto[];
}

async function runProbe(
  file: OnnxFile,
  path: string,
  { outputs, elemType, nodes = [] }: Probe,
  runs: Tensors[],
) {
  const { graph } = file;
  const { node, output } = graph;
  const type = { value: { case: 'tensorType', value: { elemType } } } as const;
  graph.node = [...node, ...nodes];
  graph.output = outputs.map((name) => create(ValueInfoProtoSchema, { name, type }));
  file.write(path);
  Object.assign(graph, { node, output });

  const session = await openOnCpu(path);
  try {
    const seen: Tensors[] = [];
    for (const feeds of runs) seen.push(await session.run(feeds));
    return seen;
  } finally {
    await session.release();
  }
}

/** For each of `runs`, the float32 values called `names`. */
export function watchValues(
  file: OnnxFile,
  path: string,
  names: string[],
  runs: Tensors[],
): Promise<Tensors[]> {
  return runProbe(file, path, { outputs: [...new Set(names)], elemType: elementTypes.float32 }, runs);
}

/** For each of `runs`, the shapes of the values called `names`. */
export async function watchShapes(file: OnnxFile, path: string, names: string[], runs: Tensors[]) {
  const watched = [...new Set(names)];
  const outputOf = (name: string) => `${name} (its shape)`;
  const nodes = watched.map((name) => nodeProto('Shape', [name], [outputOf(name)]));
  const seen = await runProbe(
    file,
    path,
    { outputs: watched.map(outputOf), elemType: elementTypes.int64, nodes },
    runs,
  );
  const dimsOf = (tensor: Tensor | undefined) =>
    tensor ? Array.from(valuesOf('int64', tensor), Number) : [];
  return seen.map((shapes) => new Map(watched.map((name) => [name, dimsOf(shapes[outputOf(name)])])));
}
