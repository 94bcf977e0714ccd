// Reads preprocessor_config.json. A key means different things to different processors of transformers,
// and each has its own defaults, so one that is not known here is refused instead of guessed at.
import { z } from 'zod';
import { SetupError } from '../../../../src/core/errors.ts';
import type { Size } from '../../../../types/handler.d.ts';
import type { Recipe } from '../../../hooks/image/recipe.ts';

const side = z.int().min(1).max(4096);
const exactSize = z.object({ width: side, height: side });
const perChannel = z.union([
  z.number().transform((value) => [value, value, value]),
  z.number().array().length(3),
]);
const filters = { 1: 'lanczos', 2: 'bilinear', 3: 'bicubic' } as const;

const schema = z.object({
  do_resize: z.literal(true).default(true),
  size: z.union([side, exactSize, z.object({ shortest_edge: side, longest_edge: z.never().optional() })]),
  resample: z.literal([1, 2, 3]),
  do_center_crop: z.boolean().default(false),
  crop_size: z.union([side, exactSize]).default(224),
  crop_pct: z.number().positive().max(1).optional(),
  do_rescale: z.boolean().default(true),
  rescale_factor: z.number().default(1 / 255),
  do_normalize: z.boolean().default(true),
  image_mean: perChannel.prefault(0.5),
  image_std: perChannel.prefault(0.5),
  do_pad: z.literal(false).optional(),
});
type Settings = z.output<typeof schema>;

interface Processor {
  defaults: Partial<Settings>;
  /** Set where a bare number for `size` is the shorter side, and not the side of a square. */
  keepsProportions?: true;
}

const mobileNet: Processor = {
  defaults: { size: 256, resample: 2, do_center_crop: true },
  keepsProportions: true,
};
const clip: Processor = {
  defaults: {
    size: 224,
    resample: 3,
    do_center_crop: true,
    image_mean: [0.48145466, 0.4578275, 0.40821073],
    image_std: [0.26862954, 0.26130258, 0.27577711],
  },
  keepsProportions: true,
};
const processors = new Map<string, Processor>([
  ['Beit', { defaults: { size: 224, resample: 3 } }],
  ['Bit', clip],
  ['CLIP', clip],
  ['ConvNext', { defaults: { size: 384, resample: 3, crop_pct: 0.875 }, keepsProportions: true }],
  ['DeiT', { defaults: { size: 256, resample: 3, do_center_crop: true } }],
  ['MobileNetV1', mobileNet],
  ['MobileNetV2', mobileNet],
  ['Siglip', { defaults: { size: { width: 224, height: 224 }, resample: 3 }, keepsProportions: true }],
  ['ViT', { defaults: { size: 224, resample: 2 } }],
]);

/** From this size up, ConvNext's processor stretches the whole image instead of cropping it. */
const CONVNEXT_STRETCH_FROM = 384;

const square = (size: Size | number): Size =>
  typeof size === 'number' ? { width: size, height: size } : size;

function unsupported(what: string): SetupError {
  return new SetupError(
    `preprocessor_config.json: ${what}. Write a handler for this model (docs/custom-code.md).`,
  );
}

function geometryOf(name: string, processor: Processor, settings: Settings): Pick<Recipe, 'size' | 'crop'> {
  const { size: given, crop_pct: share = 1 } = settings;
  const sized = typeof given === 'number' && !processor.keepsProportions ? square(given) : given;
  const size = typeof sized === 'object' && 'shortest_edge' in sized ? sized.shortest_edge : sized;
  if (name === 'ConvNext' && typeof size === 'number') {
    if (size >= CONVNEXT_STRETCH_FROM) return { size: square(size) };
    return { size: Math.floor(size / share), crop: square(size) };
  }
  if (!settings.do_center_crop) return { size };
  const [crop, least] = [square(settings.crop_size), square(size)];
  if (crop.width > least.width || crop.height > least.height) throw unsupported('crop_size is above size');
  return { size, crop };
}

/** Old files do not name their processor, and then the `model_type` of config.json decides. */
export function recipeOf(file: Record<string, unknown>, modelType: unknown): Recipe {
  const named = String(file.image_processor_type ?? file.feature_extractor_type ?? modelType);
  const stem = named.replace(/ImageProcessor.*|FeatureExtractor|_/g, '').toLowerCase();
  const [name, processor] = [...processors].find(([known]) => known.toLowerCase() === stem) ?? [];
  if (!name || !processor) {
    throw unsupported(`the processor "${named}" is not one of ${[...processors.keys()].join(', ')}`);
  }
  const given = Object.entries(file).filter(([, value]) => value !== null);
  const { data: settings, error } = schema.safeParse({ ...processor.defaults, ...Object.fromEntries(given) });
  if (!settings) throw unsupported(`this value of ${String(error.issues[0]?.path[0])} is not supported`);
  return {
    ...geometryOf(name, processor, settings),
    filter: filters[settings.resample],
    scale: settings.do_rescale ? settings.rescale_factor : 1,
    ...(settings.do_normalize && { mean: settings.image_mean, std: settings.image_std }),
  };
}
