// Rewrites a graph by defining values anew. `finish` then orders the nodes and drops what nothing reads.
import { clone } from '@bufbuild/protobuf';
import { type GraphProto, type NodeProto, NodeProtoSchema, type TensorProto } from 'onnx-buf';
import { type Tensor, tensorOf, valuesOf } from '../../../../src/core/tensor/tensor.ts';
import type { FloatSource, OnnxFile } from './file.ts';
import { type Attributes, findAttribute, nodeProto, opOf, subgraphsOf, tensorProto } from './protos.ts';

/** From this version on, a weight need not also be listed as an input. */
const IR_VERSION_MIN = 4n;

/** With those that its subgraphs take from outside. */
const valuesRead = (node: NodeProto): string[] => [
  ...node.input,
  ...subgraphsOf(node).flatMap((graph) => [
    ...graph.node.flatMap(valuesRead),
    ...graph.output.map(({ name }) => name),
  ]),
];

export class GraphEditor {
  private readonly producers = new Map<string, NodeProto>();
  private readonly weights: Map<string, TensorProto>;
  private readonly root: GraphEditor;
  private prefix = 'derived/';
  private named = 0;

  constructor(
    readonly file: OnnxFile,
    private readonly graph: GraphProto = file.graph,
    private readonly parent?: GraphEditor,
  ) {
    this.root = parent?.root ?? this;
    this.weights = new Map(graph.initializer.map((tensor) => [tensor.name, tensor]));
    for (const node of graph.node) for (const name of node.output) if (name) this.producers.set(name, node);
    // An earlier rewrite may have left names of its own.
    const names = parent ? [] : graph.node.flatMap(valuesRead);
    while (names.some((name) => name.startsWith(this.prefix))) this.prefix = `_${this.prefix}`;
  }

  /** Those that the outputs need, each after the nodes that it reads. */
  nodes(): NodeProto[] {
    const ordered = new Set<NodeProto>();
    const entered = new Set<NodeProto>();
    // A stack of our own, since a graph can be deeper than the call stack.
    const pending = this.outputs().flatMap((name) => this.producers.get(name) ?? []);
    for (let node = pending.pop(); node; node = pending.pop()) {
      if (entered.has(node)) ordered.add(node);
      else {
        entered.add(node);
        const sources = valuesRead(node).flatMap((name) => this.producers.get(name) ?? []);
        pending.push(node, ...sources.filter((source) => !entered.has(source)).reverse());
      }
    }
    return [...ordered];
  }

  outputs = (): string[] => this.graph.output.map(({ name }) => name);

  /** The bodies of its If, Loop and Scan nodes. Each must be finished before this one. */
  subgraphs(): GraphEditor[] {
    return this.nodes().flatMap((node) =>
      subgraphsOf(node).map((graph) => new GraphEditor(this.file, graph, this)),
    );
  }

  /** The node that gives `name`, if there is one and it is an `op`. */
  producer(name: string | undefined, op?: string): NodeProto | undefined {
    const node = this.producers.get(name ?? '');
    return node && (op === undefined || opOf(node) === op) ? node : undefined;
  }

  /** The stored tensor that `name` stands for, if it is constant. */
  constant(name = ''): TensorProto | undefined {
    const node = this.producers.get(name);
    if (node && opOf(node) === 'Constant') return findAttribute(node, 'value')?.t;
    if (node) return opOf(node) === 'Identity' ? this.constant(node.input[0]) : undefined;
    const isInput = this.graph.input.some((input) => input.name === name);
    return this.weights.get(name) ?? (isInput ? undefined : this.parent?.constant(name));
  }

  /** The value of a constant that has one element. */
  scalar(name: string | undefined): number | undefined {
    const proto = this.constant(name);
    const tensor = proto?.dims.every((dim) => dim === 1n) ? this.file.values(proto) : undefined;
    return tensor && Number(valuesOf(tensor.type === 'int64' ? 'int64' : 'float32', tensor)[0]);
  }

  /** Makes `node` the source of its outputs, in place of any other. Returns the name of the first. */
  put(node: NodeProto): string {
    for (const name of node.output) this.producers.set(name, node);
    return node.output[0] ?? '';
  }

  define(name: string, op: string, inputs: string[], attributes?: Attributes): string {
    const node = nodeProto(op, inputs, [name], attributes);
    if (node.domain) this.file.requireOpset(node.domain, 1);
    return this.put(node);
  }

  add(op: string, inputs: string[], attributes?: Attributes): string {
    return this.define(this.newName(), op, inputs, attributes);
  }

  /** Adds a node like `node` that reads other inputs. */
  copy(node: NodeProto, input: string[]): string {
    return this.put(
      Object.assign(clone(NodeProtoSchema, node), { name: '', input, output: [this.newName()] }),
    );
  }

  addConstant(tensor: Tensor): string {
    const name = this.newName();
    this.root.weights.set(name, tensorProto(name, tensor));
    return name;
  }

  /** A float32 constant whose values are read only as the file is written. */
  addStreamed(shape: number[], source: FloatSource): string {
    const proto = tensorProto(this.newName(), { type: 'float32', shape, bytes: new Uint8Array() });
    this.root.weights.set(proto.name, proto);
    this.file.streamed.set(proto, source);
    return proto.name;
  }

  addFloat = (value: number): string => this.addConstant(tensorOf('float32', [], Float32Array.of(value)));

  addInts = (values: number[], shape = [values.length]): string =>
    this.addConstant(tensorOf('int64', shape, BigInt64Array.from(values, BigInt)));

  finish(): void {
    const { graph, file, weights } = this;
    graph.node = this.nodes();
    const used = new Set([...graph.node.flatMap(valuesRead), ...this.outputs()]);
    graph.initializer = [...weights.values()].filter(({ name }) => used.has(name));
    graph.valueInfo = graph.valueInfo.filter(({ name }) => used.has(name));
    if (this.parent) return;
    // A weight that is listed as an input could be replaced by a caller, so the runtime would not fold it.
    graph.input = graph.input.filter(({ name }) => !weights.has(name));
    if (file.model.irVersion < IR_VERSION_MIN) file.model.irVersion = IR_VERSION_MIN;
  }

  private newName(): string {
    return `${this.root.prefix}${this.root.named++}`;
  }
}
