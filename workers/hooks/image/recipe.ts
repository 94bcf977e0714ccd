// How a classifier wants its images: scaled, cut to the middle, and normalized.
import type { Filter, Normalization, Size, Tensor } from '../../../types/handler.d.ts';
import { toTensor } from './image.ts';
import { type Pixels, resample } from './resample.ts';
import { badImage } from './source.ts';

export interface Recipe extends Normalization {
  /** An exact size, or the length of the shorter side with the proportions kept. */
  size: Size | number;
  crop?: Size;
  filter: Filter;
}

/** With no crop, a thin strip would be scaled up to a tensor of any size. */
const UNCROPPED_ASPECT_MAX = 32;

function scaledSize({ width, height }: Size, { size, crop }: Recipe): Size {
  if (typeof size !== 'number') return size;
  const shorter = Math.min(width, height);
  if (!crop && Math.max(width, height) > shorter * UNCROPPED_ASPECT_MAX) {
    throw badImage(`one side of ${width} × ${height} is more than ${UNCROPPED_ASPECT_MAX} times the other.`);
  }
  return { width: Math.floor((size * width) / shorter), height: Math.floor((size * height) / shorter) };
}

export function applyRecipe(pixels: Pixels, recipe: Recipe): Tensor<Float32Array> {
  return toTensor(resample(pixels, scaledSize(pixels, recipe), recipe.filter, recipe.crop), recipe);
}
