import { createHash } from 'node:crypto';
import fc from 'fast-check';
import sharp from 'sharp';
import { describe, expect, test } from 'vitest';
import { imageReader } from '../../workers/hooks/image/image.ts';
import { applyRecipe } from '../../workers/hooks/image/recipe.ts';
import { resample } from '../../workers/hooks/image/resample.ts';
import { recipeOf } from '../../workers/models/tasks/image/preprocessor.ts';
import { fixture, inEveryOrientation, plain, references } from './support.ts';

const read = imageReader([], 1_000_000);
const sha256 = (bytes) => createHash('sha256').update(bytes).digest('hex');

describe('decoding', () => {
  const orange = { r: 200, g: 100, b: 50 };
  /** What a colour loses on its way into inks and back. */
  const INK_LOSS = 16;
  const grey = { r: 90, g: 90, b: 90 };
  const seeThrough = (colour) => plain({ ...colour, alpha: 0.2 }, { channels: 4 });

  test.each([
    ['greyscale', plain(grey).toColourspace('b-w').png(), [90, 90, 90], 0],
    ['grey with alpha', seeThrough(grey).toColourspace('b-w').png(), [222, 222, 222], 1],
    ['RGBA', seeThrough(orange).png(), [244, 224, 214], 1],
    ['palette', plain(orange).png({ palette: true }), [200, 100, 50], 0],
    ['palette with alpha', seeThrough(orange).png({ palette: true }), [244, 224, 214], 1],
    ['16-bit RGB', plain(orange).toColourspace('rgb16').png(), [200, 100, 50], 1],
    ['16-bit RGBA', seeThrough(orange).toColourspace('rgb16').png(), [244, 224, 214], 1],
    ['16-bit grey', plain(grey).toColourspace('grey16').png(), [90, 90, 90], 1],
    ['16-bit grey with alpha', seeThrough(grey).toColourspace('grey16').png(), [222, 222, 222], 1],
    ['CMYK JPEG', plain(orange).toColourspace('cmyk').jpeg(), [200, 100, 50], INK_LOSS],
    [
      'CMYK TIFF with a profile',
      plain(orange).withIccProfile('cmyk').toColourspace('cmyk').tiff(),
      [200, 100, 50],
      INK_LOSS,
    ],
    ['WebP', plain(orange).webp({ lossless: true }), [200, 100, 50], 0],
    ['GIF', plain(orange).gif(), [200, 100, 50], 0],
    ['AVIF', plain(orange).avif({ effort: 0 }), [200, 100, 50], 3],
  ])('%s becomes 8-bit RGB', async (_, encoder, expected, tolerance) => {
    const { data } = await read(await encoder.toBuffer());
    expect(data.length).toBe(8 * 8 * 3);
    expect(Math.max(...data.map((byte, at) => Math.abs(byte - expected[at % 3])))).toBeLessThanOrEqual(
      tolerance,
    );
  });

  test('all eight EXIF orientations give the same pixels', async () => {
    const upright = await sharp(fixture('cat.jpg')).resize(45, 30).png().toBuffer();
    const { data } = await read(upright);
    for (const file of await inEveryOrientation(upright)) {
      expect(await read(file)).toMatchObject({ width: 45, height: 30, data });
    }
  });
});

describe('resizing', () => {
  test("gives Pillow's bytes", async () => {
    for (const { photo, size, filter, sha256: expected } of references.resized) {
      const { data } = (await read(fixture(photo))).resize(size, filter);
      expect(sha256(data), JSON.stringify({ photo, size, filter })).toBe(expected);
    }
  });

  test('a crop is the middle of the whole', () => {
    const side = fc.integer({ min: 1, max: 12 });
    const size = fc.record({ width: side, height: side });
    const filter = fc.constantFrom('bilinear', 'bicubic', 'lanczos');
    const holds = (from, crop, left, top, filter) => {
      const pixels = {
        ...from,
        data: new Uint8Array(from.width * from.height * 3).map((_, at) => at * at * 7),
      };
      const to = { width: crop.width + 2 * left + 1, height: crop.height + 2 * top };
      const whole = resample(pixels, to, filter).data;
      const rows = Array.from({ length: crop.height }, (_, row) => {
        const start = ((top + row) * to.width + left) * 3;
        return [...whole.subarray(start, start + crop.width * 3)];
      });
      expect([...resample(pixels, to, filter, crop).data]).toEqual(rows.flat());
    };
    fc.assert(fc.property(size, size, fc.nat(9), fc.nat(9), filter, holds), { seed: 1 });
  });
});

describe('preprocessor_config.json', () => {
  test.each(references.processed)('$file gives what transformers does', async ({ file, shape, samples }) => {
    const tensor = applyRecipe(await read(fixture('cat.jpg')), recipeOf(file));
    expect(tensor.shape).toEqual(shape);
    const taken = samples.map((_, index) => tensor.data[index * references.sampleStep]);
    expect(taken).toEqual(samples.map((sample) => expect.closeTo(sample, 4)));
  });

  test('an old file is known by its feature extractor, or by the type of its model', () => {
    expect(recipeOf({ feature_extractor_type: 'ConvNextFeatureExtractor', size: 224 }).size).toBe(256);
    expect(recipeOf({ size: 200 }, 'vit').size).toEqual({ width: 200, height: 200 });
  });

  test.each([
    [{ image_processor_type: 'MobileViTImageProcessor' }, 'MobileViTImageProcessor'],
    [{ resample: 0 }, 'resample'],
    [{ do_pad: true }, 'do_pad'],
    [{ size: { shortest_edge: 800, longest_edge: 1333 } }, 'size'],
    [{ do_center_crop: true, crop_size: 300 }, 'crop_size'],
  ])('%j is refused, not guessed at', (file, named) => {
    expect(() => recipeOf(file, 'vit')).toThrow(new RegExp(`${named}.*handler`));
  });
});
