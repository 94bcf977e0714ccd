// From the bytes of an image file to upright 8-bit RGB, by the rules of docs/models.md.
import { availableParallelism } from 'node:os';
import { messageOf } from '../../../src/core/errors.ts';
import { clip } from '../../../src/core/text.ts';
import type { Pixels } from './resample.ts';
import { badImage } from './source.ts';

/** JPEG's own bound. Each row has a cost, so a small file of a million rows would take seconds. */
const SIDE_MAX = 65_535;

/** How each format starts. Checked here, so that libvips's other readers, SVG among them, see no caller's file. */
const signatures = {
  JPEG: /^\xff\xd8\xff/,
  PNG: /^\x89PNG/,
  WebP: /^RIFF.{4}WEBP/s,
  GIF: /^GIF8/,
  TIFF: /^(II[*+]\0|MM\0[*+])/,
  AVIF: /^.{4}ftypavi[fs]/s,
};

function formatOf(file: Uint8Array): string {
  const start = String.fromCharCode(...file.subarray(0, 12));
  const [format] = Object.entries(signatures).find(([, signature]) => signature.test(start)) ?? [];
  if (format) return format;
  const got = file.length === 0 ? 'an empty file' : 'something else';
  throw badImage(`expected one of ${Object.keys(signatures).join(', ')}, got ${got}.`);
}

async function loadSharp() {
  const { default: sharp } = await import('sharp');
  // The cores that this process may use are the slice's.
  sharp.concurrency(availableParallelism());
  sharp.cache(false);
  return sharp;
}

let loaded: ReturnType<typeof loadSharp> | undefined;

async function decode(file: Uint8Array, maxPixels: number): Promise<Pixels> {
  const format = formatOf(file);
  loaded ??= loadSharp();
  const sharp = await loaded;
  const damaged = (error: unknown): never => {
    const [reason = ''] = messageOf(error).split('\n');
    throw badImage(`the ${format} file is damaged or cut off (${clip(reason, 120)}).`);
  };

  const { width, height, space } = await sharp(file, { limitInputPixels: false }).metadata().catch(damaged);
  if (width * height > maxPixels) {
    throw badImage(
      `${width} × ${height} is more than the model's max_pixels of ${maxPixels}. Scale it down.`,
    );
  }
  if (Math.max(width, height) > SIDE_MAX) {
    throw badImage(`${width} × ${height} has a side of more than ${SIDE_MAX} pixels. Scale it down.`);
  }
  // Models are trained on stored values, with no regard for colour profiles. Inks mean nothing without one.
  const options = { limitInputPixels: maxPixels, failOn: 'error', ignoreIcc: space !== 'cmyk' } as const;
  const { data, info } = await sharp(file, options)
    .autoOrient()
    .flatten({ background: 'white' })
    .toColourspace('srgb')
    .removeAlpha()
    .raw()
    .toBuffer({ resolveWithObject: true })
    .catch(damaged);
  return { data, width: info.width, height: info.height };
}

let previous: Promise<unknown> = Promise.resolve();

/** One image is decoded at a time, so that a batch of large ones is never in memory together. */
export function decodeImage(file: Uint8Array, maxPixels: number): Promise<Pixels> {
  const decoded = previous.then(() => decode(file, maxPixels));
  previous = decoded.then(
    () => {},
    () => {},
  );
  return decoded;
}
