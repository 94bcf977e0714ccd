// The output that holds a classifier's or a reranker's scores.
import { SetupError } from '../../../src/core/errors.ts';
import type { Signature } from '../../../src/core/tensor/tensor.ts';

/** Its name, and how many scores it has for an input, where the graph says. */
export function logitsOf({ outputs }: Signature): { name: string; count: number | undefined } {
  const output = outputs.length === 1 ? outputs[0] : outputs.find(({ name }) => name === 'logits');
  if (!output || (output.shape && output.shape.length !== 2)) {
    throw new SetupError(
      'This task needs the output "logits", of [batch, labels]. Export the model for sequence classification, or set `task`.',
    );
  }
  const count = output.shape?.[1];
  return { name: output.name, count: typeof count === 'number' ? count : undefined };
}
