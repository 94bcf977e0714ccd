// Images as handlers and the built-in task see them.
import { readImageInput } from '../../../src/core/input/media.ts';
import type { Image, Json, Normalization, Tensor } from '../../../types/handler.d.ts';
import { createGuardedHttp } from '../../http/guarded-http.ts';
import { decodeImage } from './decode.ts';
import { type Pixels, resample } from './resample.ts';
import { readSource } from './source.ts';

export function toTensor(
  { data, width, height }: Pixels,
  { scale = 1 / 255, mean = [0, 0, 0], std = [1, 1, 1] }: Normalization = {},
): Tensor<Float32Array> {
  if (mean.length !== 3 || std.length !== 3) throw new Error('`mean` and `std` each take three numbers.');
  const area = width * height;
  const values = new Float32Array(3 * area);
  for (const [channel, centre] of mean.entries()) {
    const deviation = std[channel] ?? 1;
    for (let at = 0; at < area; at++) {
      values[channel * area + at] = ((data[at * 3 + channel] ?? 0) * scale - centre) / deviation;
    }
  }
  return { shape: [1, 3, height, width], data: values };
}

function imageOf(pixels: Pixels): Image {
  return {
    ...pixels,
    resize({ width, height }, filter = 'bilinear') {
      if (![width, height].every((side) => Number.isInteger(side) && side > 0)) {
        throw new Error(`An image's sides are whole numbers above zero, not ${width} × ${height}.`);
      }
      return imageOf(resample(pixels, { width, height }, filter));
    },
    toTensor: (normalization) => toTensor(pixels, normalization),
  };
}

/** `allow` is `webhooks.allow`. */
export function imageReader(allow: string[], maxPixels: number) {
  const http = createGuardedHttp(allow);
  return async (input: Json | Uint8Array): Promise<Image> => {
    const source =
      input instanceof Uint8Array
        ? input
        : readImageInput(typeof input === 'string' ? { image: input } : input);
    return imageOf(await decodeImage(await readSource(source, http), maxPixels));
  };
}
