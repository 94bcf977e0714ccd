// A model's weights by name. It keeps count of those that were taken, so that none is left out unnoticed.
import { formatShape } from '../../../../src/core/tensor/tensor.ts';
import { clip, quote } from '../../../../src/core/text.ts';
import type { StoredTensor } from '../../safetensors.ts';
import { Refusal } from '../derivation.ts';
import { cannotBuild } from './config.ts';

const MISMATCH = 'Check that config.json belongs to these weights; if it does, export the model to ONNX.';
const NAMES_SHOWN = 4;

/** Early checkpoints keep TensorFlow's names for a norm's weights. */
const modernName = (name: string) =>
  name.replace(/LayerNorm\.gamma$/, 'LayerNorm.weight').replace(/LayerNorm\.beta$/, 'LayerNorm.bias');

export class Checkpoint {
  private readonly unread = new Map<string, StoredTensor>();

  /** Names are known without `prefix`, which the encoder's weights have only where there is a head. */
  constructor(tensors: StoredTensor[], prefix: string) {
    for (const tensor of tensors) {
      const name = modernName(tensor.name.slice(tensor.name.startsWith(prefix) ? prefix.length : 0));
      if (this.unread.has(name)) {
        throw new Refusal(cannotBuild(`it has the weight ${quote(name)} twice`, 'Save the model again.'));
      }
      this.unread.set(name, tensor);
    }
  }

  has = (name: string): boolean => this.unread.has(name);

  /** A dimension that is undefined may have any size. */
  take(name: string, shape: (number | undefined)[]): StoredTensor {
    const tensor = this.unread.get(name);
    if (!tensor) throw new Refusal(cannotBuild(`it lacks the weight "${name}"`, MISMATCH));
    const fits =
      tensor.shape.length === shape.length &&
      tensor.shape.every((size, at) => size > 0 && size === (shape[at] ?? size));
    if (!fits) {
      const wanted = formatShape(shape.map((size) => size ?? 'any'));
      const cause = `"${tensor.name}" is ${clip(formatShape(tensor.shape))}, where config.json calls for ${wanted}`;
      throw new Refusal(cannotBuild(cause, MISMATCH));
    }
    this.unread.delete(name);
    return tensor;
  }

  /** Refuses any weight that was not taken, unless it matches one of `needless`. */
  requireAllRead(needless: RegExp[]): void {
    const left = [...this.unread].filter(([name]) => !needless.some((pattern) => pattern.test(name)));
    if (left.length === 0) return;
    const names = left.slice(0, NAMES_SHOWN).map(([, { name }]) => JSON.stringify(clip(name, 100)));
    const more = left.length > NAMES_SHOWN ? ` and ${left.length - NAMES_SHOWN} more` : '';
    throw new Refusal(
      cannotBuild(`the network has no place for the weights ${names.join(', ')}${more}`, MISMATCH),
    );
  }
}
