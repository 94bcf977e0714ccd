// Resizing that gives Pillow's result to the byte, since that is what models were trained and scored on.
// sharp's is faster, but differs enough to move a classifier's scores by several hundredths.
import type { Filter, Image, Size } from '../../../types/handler.d.ts';

export type Pixels = Pick<Image, 'width' | 'height' | 'data'>;

const sinc = (x: number) => (x === 0 ? 1 : Math.sin(Math.PI * x) / (Math.PI * x));

/** Each is the weight of a pixel at a distance below `radius`. */
const kernels: Record<Filter, { radius: number; weigh(distance: number): number }> = {
  bilinear: { radius: 1, weigh: (x) => 1 - x },
  bicubic: {
    radius: 2,
    weigh: (x) => (x < 1 ? (1.5 * x - 2.5) * x * x + 1 : -0.5 * (((x - 5) * x + 8) * x - 4)),
  },
  lanczos: { radius: 3, weigh: (x) => sinc(x) * sinc(x / 3) },
};

/** Weights are fixed-point numbers, so that a weighted sum of bytes fits 32 bits. */
const FRACTION_BITS = 22;
const HALF = 1 << (FRACTION_BITS - 1);

/** One new pixel is the weighted sum of a run of old ones, from `first`. */
interface Blend {
  first: number;
  weights: Int32Array;
}

/** Scales a line of `from` pixels to `to`, of which the middle `kept` are wanted. */
function blendsFor(from: number, to: number, kept: number, filter: Filter): Blend[] {
  const { radius, weigh } = kernels[filter];
  const step = from / to;
  const spread = Math.max(1, step);
  const skipped = Math.floor((to - kept) / 2);
  return Array.from({ length: kept }, (_, index) => {
    const centre = (skipped + index + 0.5) * step;
    const first = Math.max(0, Math.round(centre - radius * spread));
    const end = Math.min(from, Math.round(centre + radius * spread));
    const shares = new Float64Array(end - first).map((_, at) => {
      const distance = Math.abs(first + at + 0.5 - centre) / spread;
      return distance < radius ? weigh(distance) : 0;
    });
    const unit = 2 ** FRACTION_BITS / shares.reduce((sum, share) => sum + share);
    return { first, weights: Int32Array.from(shares, (share) => share * unit + Math.sign(share) / 2) };
  });
}

/** Writes the new pixels of one row, `stride` bytes apart. */
function blendRow(row: Uint8Array, blends: Blend[], out: Uint8ClampedArray, stride: number): void {
  for (let index = 0; index < blends.length; index++) {
    const { first, weights } = blends[index] as Blend;
    let red = HALF;
    let green = HALF;
    let blue = HALF;
    for (let tap = 0, at = (first * 3) | 0; tap < weights.length; tap++, at += 3) {
      const weight = weights[tap] as number;
      red = (red + Math.imul(row[at] as number, weight)) | 0;
      green = (green + Math.imul(row[at + 1] as number, weight)) | 0;
      blue = (blue + Math.imul(row[at + 2] as number, weight)) | 0;
    }
    out[index * stride] = red >> FRACTION_BITS;
    out[index * stride + 1] = green >> FRACTION_BITS;
    out[index * stride + 2] = blue >> FRACTION_BITS;
  }
}

/** Blends along each row, and writes the rows as columns: doing it twice covers both axes. */
function blendAndTranspose({ data, width, height }: Pixels, blends: Blend[]): Pixels {
  const out = new Uint8ClampedArray(blends.length * height * 3);
  for (let row = 0; row < height; row++) {
    const bytes = new Uint8Array(data.buffer, data.byteOffset + row * width * 3, width * 3);
    blendRow(bytes, blends, out.subarray(row * 3), height * 3);
  }
  return { data: new Uint8Array(out.buffer), width: height, height: blends.length };
}

/** Stretches to `size` and keeps the middle `crop`. What is cut off is never computed, however much it is. */
export function resample(pixels: Pixels, size: Size, filter: Filter, crop = size): Pixels {
  const across = blendsFor(pixels.width, size.width, crop.width, filter);
  const down = blendsFor(pixels.height, size.height, crop.height, filter);
  const top = down[0]?.first ?? 0;
  const height = down.reduce((end, { first, weights }) => Math.max(end, first + weights.length), 0) - top;
  const rows = { data: pixels.data.subarray(top * pixels.width * 3), width: pixels.width, height };
  const shifted = down.map(({ first, weights }) => ({ first: first - top, weights }));
  return blendAndTranspose(blendAndTranspose(rows, across), shifted);
}
