// The Open Inference Protocol's names for the types of tensors.
import type { DataType } from './tensor.ts';

export const typeByDatatype = {
  BOOL: 'bool',
  UINT8: 'uint8',
  INT8: 'int8',
  UINT16: 'uint16',
  INT16: 'int16',
  UINT32: 'uint32',
  INT32: 'int32',
  UINT64: 'uint64',
  INT64: 'int64',
  FP16: 'float16',
  FP32: 'float32',
  FP64: 'float64',
  BYTES: 'string',
} as const satisfies Record<string, DataType>;

type Datatype = keyof typeof typeByDatatype;
export const datatypes = Object.keys(typeByDatatype) as Datatype[];

export const datatypeByType = Object.fromEntries(
  datatypes.map((datatype) => [typeByDatatype[datatype], datatype]),
) as Record<DataType, Datatype>;
