// The layers that have weights. Each takes rows, [tokens, width], and its weights' name without `.weight`.
import { tensorOf } from '../../../../src/core/tensor/tensor.ts';
import { readFloats, type StoredTensor, streamFloats } from '../../safetensors.ts';
import type { GraphEditor } from '../onnx/editor.ts';
import type { Checkpoint } from './checkpoint.ts';
import type { Network } from './config.ts';

export class Layers {
  constructor(
    readonly graph: GraphEditor,
    readonly network: Network,
    readonly checkpoint: Checkpoint,
  ) {}

  lookUp(name: string, ids: string, rows: number | undefined, columns = this.network.width): string {
    return this.graph.add('Gather', [
      this.matrix(this.checkpoint.take(`${name}.weight`, [rows, columns])),
      ids,
    ]);
  }

  /** Gives its width too, which the weights decide where `outputs` is undefined. */
  project(
    name: string,
    rows: string,
    inputs: number,
    outputs: number | undefined,
  ): [rows: string, width: number] {
    const weight = this.checkpoint.take(`${name}.weight`, [outputs, inputs]);
    const [width = 0] = weight.shape;
    // The matrix stays as PyTorch stores it. The runtime repacks it either way.
    const product = [rows, this.matrix(weight), this.vector(`${name}.bias`, width)];
    return [this.graph.add('Gemm', product, { transB: 1 }), width];
  }

  /** From the network's width to the same. */
  dense(name: string, rows: string): string {
    return this.project(name, rows, this.network.width, this.network.width)[0];
  }

  normalize(name: string, rows: string): string {
    const { width, epsilon } = this.network;
    const weights = ['weight', 'bias'].map((part) => this.vector(`${name}.${part}`, width));
    return this.graph.add('LayerNormalization', [rows, ...weights], { epsilon: { float: epsilon } });
  }

  private matrix(tensor: StoredTensor): string {
    return this.graph.addStreamed(tensor.shape, () => streamFloats(tensor));
  }

  private vector(name: string, length: number): string {
    return this.graph.addConstant(
      tensorOf('float32', [length], readFloats(this.checkpoint.take(name, [length]))),
    );
  }
}
