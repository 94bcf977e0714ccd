// An ONNX model on disk. Fields that the schema does not know are written back as they were read.
import { closeSync, fstatSync, openSync, readFileSync, readSync, writeFileSync } from 'node:fs';
import { basename, dirname, join } from 'node:path';
import { clearField, create, fromBinary, toBinary } from '@bufbuild/protobuf';
import {
  TensorProto_DataLocation as DataLocation,
  type GraphProto,
  GraphProtoSchema,
  type ModelProto,
  ModelProtoSchema,
  type NodeProto,
  OperatorSetIdProtoSchema,
  type SparseTensorProto,
  StringStringEntryProtoSchema,
  type TensorProto,
  TensorProtoSchema,
} from 'onnx-buf';
import { messageOf, SetupError } from '../../../../src/core/errors.ts';
import {
  arrayTypes,
  elementCount,
  type NumericType,
  type Tensor,
  tensorOf,
} from '../../../../src/core/tensor/tensor.ts';
import { elementTypes, isStandardDomain, subgraphsOf } from './protos.ts';

/** The runtime maps external weights in whole pages. Shape inference needs the small ones inline. */
const PAGE_BYTES = 4096;
/** The most that one system call reads. */
const READ_BYTES_MAX = 2 ** 30;

/** The first that covers opset 17. */
const IR_VERSION = 8n;

/** Gives a tensor's values in order, a chunk at a time. */
export type FloatSource = () => Iterable<Float32Array>;

const partsOf = (sparse?: SparseTensorProto) => [sparse?.values ?? [], sparse?.indices ?? []].flat();

const tensorsInNode = (node: NodeProto): TensorProto[] => [
  ...node.attribute.flatMap(({ t, tensors }) => (t ? [t] : tensors)),
  ...node.attribute.flatMap(({ sparseTensor, sparseTensors }) =>
    [sparseTensor, ...sparseTensors].flatMap(partsOf),
  ),
  ...subgraphsOf(node).flatMap(tensorsInGraph),
];

const tensorsInGraph = ({ initializer, sparseInitializer, node }: GraphProto): TensorProto[] => [
  ...initializer,
  ...sparseInitializer.flatMap(partsOf),
  ...node.flatMap(tensorsInNode),
];

/** Undefined for a type whose size is not known here. */
function byteSize({ dataType, dims }: TensorProto): number | undefined {
  const [, type] =
    Object.entries(arrayTypes).find(([name]) => elementTypes[name as NumericType] === dataType) ?? [];
  return type && type.BYTES_PER_ELEMENT * elementCount(dims.map(Number));
}

const isExternal = ({ dataLocation }: TensorProto) => dataLocation === DataLocation.EXTERNAL;

function readRange(path: string, offset: number, length: number | undefined): Uint8Array<ArrayBuffer> {
  const file = openSync(path, 'r');
  try {
    const held = fstatSync(file).size - offset;
    if (!(offset >= 0 && held >= (length ?? 0))) {
      throw new SetupError(`The external weights in ${path} are cut short. Copy that file again.`);
    }
    const bytes = new Uint8Array(length ?? held);
    for (let at = 0; at < bytes.length; at += READ_BYTES_MAX) {
      readSync(file, bytes, at, Math.min(READ_BYTES_MAX, bytes.length - at), offset + at);
    }
    return bytes;
  } finally {
    closeSync(file);
  }
}

export class OnnxFile {
  /** Tensors whose values `write` has yet to fetch, so that they are never all in memory. */
  readonly streamed = new Map<TensorProto, FloatSource>();

  constructor(
    readonly model: ModelProto,
    readonly graph: GraphProto,
    /** Where its external weights are. They are read one tensor at a time, as they are needed. */
    private folder: string,
  ) {}

  static empty(opset: number): OnnxFile {
    const graph = create(GraphProtoSchema, { name: 'main' });
    const opsetImport = [{ version: BigInt(opset) }];
    return new OnnxFile(create(ModelProtoSchema, { irVersion: IR_VERSION, opsetImport, graph }), graph, '');
  }

  static read(path: string): OnnxFile {
    const bytes = readFileSync(path);
    try {
      const model = fromBinary(ModelProtoSchema, bytes);
      if (!model.graph) throw new Error('it holds no graph');
      return new OnnxFile(model, model.graph, dirname(path));
    } catch (error) {
      throw new SetupError(
        `${path} is cut off, or is not an ONNX graph (${messageOf(error)}). Copy or download it again.`,
      );
    }
  }

  /** The version of the standard operators. */
  get opset(): number {
    return Number(this.model.opsetImport.find(({ domain }) => isStandardDomain(domain))?.version ?? 0);
  }

  /** Declares that the graph uses the operators of `domain`, at `version` or later. */
  requireOpset(domain: string, version: number): void {
    const { opsetImport } = this.model;
    const known = opsetImport.find(
      (entry) => (isStandardDomain(entry.domain) ? '' : entry.domain) === domain,
    );
    if (!known) opsetImport.push(create(OperatorSetIdProtoSchema, { domain, version: BigInt(version) }));
    else if (known.version < version) known.version = BigInt(version);
  }

  /** A float32 or int64 tensor, wherever it is stored. Undefined for any other type. */
  values(proto: TensorProto): Tensor | undefined {
    const type = (['float32', 'int64'] as const).find((name) => elementTypes[name] === proto.dataType);
    if (!type) return undefined;
    const shape = proto.dims.map(Number);
    const listed =
      type === 'float32' ? Float32Array.from(proto.floatData) : BigInt64Array.from(proto.int64Data);
    const { bytes } = listed.length > 0 ? tensorOf(type, shape, listed) : { bytes: this.rawBytes(proto) };
    if (bytes.length !== byteSize(proto)) {
      throw new SetupError(`The weights "${proto.name}" do not fill their shape. Export the graph again.`);
    }
    return { type, shape, bytes };
  }

  /** Large weights go in PATH.data, which lifts protobuf's limit of 2 GiB. They are read from there afterwards. */
  write(path: string): void {
    const location = `${basename(path)}.data`;
    const inFunctions = this.model.functions.flatMap(({ node }) => node.flatMap(tensorsInNode));
    const data = openSync(join(dirname(path), location), 'wx');
    try {
      let offset = 0;
      for (const tensor of new Set([...tensorsInGraph(this.graph), ...inFunctions])) {
        const source = this.streamed.get(tensor);
        const bytes = this.rawBytes(tensor);
        if (source || bytes.length >= PAGE_BYTES) {
          let length = 0;
          for (const chunk of source?.() ?? [bytes]) {
            writeFileSync(data, chunk);
            length += chunk.byteLength;
          }
          const padding = new Uint8Array(-length & (PAGE_BYTES - 1));
          writeFileSync(data, padding);
          clearField(tensor, TensorProtoSchema.field.rawData);
          tensor.dataLocation = DataLocation.EXTERNAL;
          tensor.externalData = Object.entries({ location, offset, length }).map(([key, value]) =>
            create(StringStringEntryProtoSchema, { key, value: String(value) }),
          );
          offset += length + padding.length;
        } else if (isExternal(tensor)) {
          Object.assign(tensor, { rawData: bytes, dataLocation: DataLocation.DEFAULT, externalData: [] });
        }
      }
    } finally {
      closeSync(data);
    }
    this.folder = dirname(path);
    this.streamed.clear();
    writeFileSync(path, toBinary(ModelProtoSchema, this.model));
  }

  rawBytes(tensor: TensorProto): Uint8Array<ArrayBuffer> {
    if (!isExternal(tensor)) return tensor.rawData;
    const entries = Object.fromEntries(tensor.externalData.map(({ key, value }) => [key, value]));
    const { location = '', offset = 0, length = byteSize(tensor) } = entries;
    if (!location) throw new SetupError(`The weights "${tensor.name}" name no file. Export the graph again.`);
    if (location.split(/[\\/]/).includes('..')) {
      throw new SetupError(`The weights "${tensor.name}" lie outside the graph's folder. Export it again.`);
    }
    return readRange(
      join(this.folder, location),
      Number(offset),
      length === undefined ? length : Number(length),
    );
  }
}
