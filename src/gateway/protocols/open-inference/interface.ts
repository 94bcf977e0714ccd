// A model as this protocol sees it: named tensors in and out.
import type { ModelEntry } from '../../../core/catalogue.ts';
import { SluiceError } from '../../../core/errors.ts';
import { alsoTakesTensors } from '../../../core/input/check.ts';
import { checkTensors } from '../../../core/input/tensor.ts';
import type { PayloadFormat } from '../../../core/job.ts';
import { encodeJson } from '../../../core/json.ts';
import { encodeFrame } from '../../../core/tensor/frame.ts';
import type { DataType, Signature, TensorSpec, Tensors } from '../../../core/tensor/tensor.ts';
import { quote } from '../../../core/text.ts';
import { textsOf } from '../../inputs/encodings.ts';
import { notLoadedYet } from '../../submit/models.ts';

export interface Port {
  name: string;
  type: DataType;
  /** -1 is a variable dimension. */
  shape: number[];
}

export interface TensorInterface {
  inputs: Port[];
  outputs: Port[];
  /** Triton's `max_batch_size`: 0 unless every tensor's first dimension is the batch. */
  maxBatch: number;
}

const embeddingSignature: Signature = {
  inputs: [{ name: 'text', type: 'string', shape: null }],
  outputs: [{ name: 'embedding', type: 'float32', shape: ['texts', 'dimensions'] }],
};

/** Undefined until a worker has loaded the model. Refuses a task whose answer is not tensors. */
export function signatureOf({ name, task, facts }: ModelEntry): Signature | undefined {
  if (task === 'embedding') return embeddingSignature;
  if (task === 'tensor' || task === 'custom' || task === null || alsoTakesTensors(task))
    return facts?.signature;
  const message = `${quote(name)} does ${task}, not tensors. Call /predictions/${name}, or set its task to "tensor".`;
  throw new SluiceError('invalid_input', message, { field: 'model' });
}

function portOf({ name, type, shape }: TensorSpec): Port {
  return { name, type, shape: shape?.map((dim) => (typeof dim === 'string' ? -1 : dim)) ?? [-1] };
}

export function interfaceOf(model: ModelEntry): TensorInterface {
  const signature = signatureOf(model);
  if (!signature) throw notLoadedYet(model);
  const [inputs, outputs] = [signature.inputs.map(portOf), signature.outputs.map(portOf)];
  const rowsMax = model.facts?.maxBatch ?? 1;
  const isBatched = rowsMax > 1 && [...inputs, ...outputs].every(({ shape }) => shape[0] === -1);
  return { inputs, outputs, maxBatch: isBatched ? rowsMax : 0 };
}

export function payloadOf(model: ModelEntry, feeds: Tensors): { format: PayloadFormat; payload: Uint8Array } {
  if (model.task !== 'embedding') return { format: 'tensors', payload: encodeFrame(feeds) };
  checkTensors(feeds, embeddingSignature);
  const text = Object.values(feeds).flatMap((tensor) => textsOf(tensor, 'input.text'));
  return { format: 'json', payload: encodeJson({ text }) };
}
