import { type DataType, stringOffsets, type Tensor } from '../../../core/tensor/tensor.ts';
import { strictText } from '../../inputs/encodings.ts';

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

/** The elements of a BYTES tensor, which JSON can carry only if they are UTF-8. */
export function textsOf({ bytes }: Tensor, field: string, expected?: string): string[] {
  const offsets = stringOffsets(bytes) ?? [];
  return offsets
    .slice(1)
    .map((end, index) => strictText(bytes.subarray((offsets[index] ?? 0) + 4, end), field, expected));
}
