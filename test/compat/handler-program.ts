// Uses every released handler type and member. It is compiled, never run, and must go on compiling unedited.
import type {
  Context,
  Filter,
  Handler,
  Image,
  Json,
  Normalization,
  Prepared,
  Size,
  Tensor,
  TensorData,
} from 'sluice/handler';

const filters: Filter[] = ['bilinear', 'bicubic', 'lanczos'];
const normalizations: Normalization[] = [{}, { scale: 1, mean: [0, 0, 0] as const, std: [1, 1, 1] as const }];
const example: Json = { values: [null, true, 1, 1n, 'text'] };
const everyData: TensorData[] = [
  new Float32Array(),
  new Float64Array(),
  new Int8Array(),
  new Int16Array(),
  new Int32Array(),
  new BigInt64Array(),
  new Uint8Array(),
  new Uint16Array(),
  new Uint32Array(),
  new BigUint64Array(),
  [1, 1n, true, 'text'],
];

export const least: Handler = {
  prepare: () => ({ tensors: { x: { shape: [1], data: everyData[0] } } }),
  finish: (outputs, state: undefined) => [outputs.y.shape[0], outputs.y.data[0], state],
};

export const plainLoad: Handler['load'] = () => {};

export default {
  example,
  async load(context: Context) {
    const options: Record<string, Json> = context.options;
    const error: Error = context.invalidInput(context.folder.trim());
    if (!options.ready) throw error;
  },
  async prepare(input, { readImage }): Promise<Prepared<Size>> {
    const source: Json | Uint8Array = input;
    const image: Image = await readImage(source);
    const bytes: Uint8Array = image.data;
    const size: Size = { width: image.width, height: image.height };
    const x: Tensor<Float32Array> = image.resize(size, filters[0]).toTensor(normalizations[1]);
    return { tensors: { x, y: image.resize(size).toTensor(), z: { shape: [1], data: bytes } }, state: size };
  },
  finish: ({ y }, state, { options }) => ({ area: state.width * state.height * y.data[0], options }),
} satisfies Handler<Size, { y: Tensor<Float32Array> }>;
