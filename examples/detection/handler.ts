// Object detection with DETR: an image in, and labelled boxes in that image's pixels out.
import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import type { Handler, Size, Tensor } from 'sluice/handler';

type Outputs = Record<'logits' | 'pred_boxes', Tensor<Float32Array>>;

const SIDES = { shorter: 800, longerMax: 1333 };
const IMAGENET = { mean: [0.485, 0.456, 0.406], std: [0.229, 0.224, 0.225] };

let labels: Record<number, string>;

function fitted({ width, height }: Size): Size {
  const shorter = Math.min(width, height);
  const target = Math.min(SIDES.shorter, (SIDES.longerMax * shorter) / Math.max(width, height));
  const scaled = (side: number) => Math.max(1, Math.floor((target * side) / shorter));
  return { width: scaled(width), height: scaled(height) };
}

/** The last class stands for "no object", so it takes a share of the probability but never wins. */
function bestClass(logits: Float32Array) {
  const best = Math.max(...logits.subarray(0, -1));
  const total = logits.reduce((sum, logit) => sum + Math.exp(logit - best), 0);
  return { label: labels[logits.indexOf(best)], score: 1 / total };
}

/** The model gives a centre and a size, as shares of the image. */
function boxOf([x = 0, y = 0, across = 0, down = 0]: Float32Array, { width, height }: Size) {
  const pixel = (share: number, side: number) => Math.round(Math.min(1, Math.max(0, share)) * side);
  return {
    xmin: pixel(x - across / 2, width),
    ymin: pixel(y - down / 2, height),
    xmax: pixel(x + across / 2, width),
    ymax: pixel(y + down / 2, height),
  };
}

export default {
  async load({ folder }) {
    labels = JSON.parse(await readFile(join(folder, 'config.json'), 'utf8')).id2label;
  },

  async prepare(input, { readImage }) {
    const image = await readImage(input);
    return {
      tensors: { pixel_values: image.resize(fitted(image)).toTensor(IMAGENET) },
      state: { width: image.width, height: image.height },
    };
  },

  finish({ logits, pred_boxes: boxes }, original, { options }) {
    const [, candidates = 0, classes = 0] = logits.shape;
    return Array.from({ length: candidates }, (_, index) => ({
      ...bestClass(logits.data.subarray(index * classes, (index + 1) * classes)),
      box: boxOf(boxes.data.subarray(index * 4, (index + 1) * 4), original),
    }))
      .filter(({ score }) => score >= Number(options.threshold))
      .sort((a, b) => b.score - a.score);
  },
} satisfies Handler<Size, Outputs>;
