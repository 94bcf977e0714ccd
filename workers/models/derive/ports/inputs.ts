// Inputs that a caller may leave out.
import { toBinary } from '@bufbuild/protobuf';
import { type TensorProto, TensorProtoSchema, type TypeProto } from 'onnx-buf';
import { decodeText } from '../../../../src/core/bytes.ts';
import type { Ports } from '../../../../src/core/resolved-model.ts';
import {
  arrayTypes,
  type DataType,
  isDataType,
  stringTensor,
  type TensorSpec,
} from '../../../../src/core/tensor/tensor.ts';
import type { OnnxFile } from '../onnx/file.ts';
import { elementTypes } from '../onnx/protos.ts';
import { areSettings } from './scan.ts';

/** Before this, every weight had to be listed as an input, and none could be replaced. */
const IR_VERSION_WITH_DEFAULTS = 4n;

export function specOf(name: string, declared: TypeProto | undefined): TensorSpec | undefined {
  if (declared?.value.case !== 'tensorType') return undefined;
  const { elemType, shape } = declared.value.value;
  const type = Object.entries(elementTypes).find(([, code]) => code === elemType)?.[0] ?? '';
  const dims = shape?.dim.map(({ value }) =>
    value.case === 'dimValue' ? Number(value.value) : (value.value ?? ''),
  );
  return isDataType(type) ? { name, type, shape: dims?.length ? dims : null } : undefined;
}

/** A tensor keeps its values as raw bytes, or in the one list that suits its type. */
function bytesOf(file: OnnxFile, weight: TensorProto, type: DataType): Uint8Array {
  if (type === 'string') return stringTensor([], weight.stringData.map(decodeText)).bytes;
  const { floatData, doubleData, int32Data, int64Data, uint64Data } = weight;
  const listed = [...floatData, ...doubleData, ...int32Data, ...int64Data, ...uint64Data];
  if (listed.length === 0) return file.rawBytes(weight);
  const values = new arrayTypes[type](listed.length);
  for (const [index, value] of listed.entries())
    values[index] = type.endsWith('int64') ? value : Number(value);
  return new Uint8Array(values.buffer);
}

/** The binding cannot replace a weight, so one that is also an input leaves the graph, for the engine to feed. */
export function takeOptionalInputs(file: OnnxFile): Ports['optional'] {
  const { graph, model } = file;
  const listed = graph.initializer.filter(({ name }) => graph.input.some((input) => input.name === name));
  const sizes = listed.map((weight) => toBinary(TensorProtoSchema, weight).length);
  const defaults = model.irVersion >= IR_VERSION_WITH_DEFAULTS && areSettings(sizes) ? listed : [];
  return graph.input.flatMap(({ name, type }) => {
    if (type?.value.case === 'optionalType') return specOf(name, type.value.value.elemType) ?? [];
    const [spec, weight] = [specOf(name, type), defaults.find((each) => each.name === name)];
    if (!spec || !weight) return [];
    graph.initializer = graph.initializer.filter((each) => each !== weight);
    const base64 = Buffer.from(bytesOf(file, weight, spec.type)).toString('base64');
    return { ...spec, fallback: { shape: weight.dims.map(Number), base64 } };
  });
}
