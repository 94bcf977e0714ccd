// The thread on which a Node gateway parses large bodies.
import { setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';
import { parentPort } from 'node:worker_threads';
import { SluiceError } from '../core/errors.ts';
import { MEDIUM_BYTES, SMALL_BYTES } from '../core/upload-budget.ts';
import { steps } from '../gateway/steps.ts';

export interface StepCall {
  index: number;
  args: unknown[];
  bytes: number;
}
export type StepReply =
  { result: unknown } | { refusal: ConstructorParameters<typeof SluiceError> } | { failure: unknown };

setFlagsFromString('--expose-gc');
const collectGarbage: () => void = runInNewContext('gc');

/** The large buffers of a result, which are moved instead of copied. */
function buffersIn(value: unknown): ArrayBuffer[] {
  if (value instanceof Uint8Array) return value.length > SMALL_BYTES ? [value.buffer as ArrayBuffer] : [];
  return typeof value === 'object' && value !== null ? Object.values(value).flatMap(buffersIn) : [];
}

async function answer({ index, args }: StepCall): Promise<void> {
  try {
    const result: unknown = await Reflect.apply(steps[index] as () => unknown, undefined, args.splice(0));
    parentPort?.postMessage({ result } satisfies StepReply, [...new Set(buffersIn(result))]);
  } catch (error) {
    const reply: StepReply =
      error instanceof SluiceError
        ? { refusal: [error.code, error.message, error.details] }
        : { failure: error };
    parentPort?.postMessage(reply);
  }
}

parentPort?.on('message', async (call: StepCall) => {
  await answer(call);
  // Parsed JSON is many times its text, and V8 would let that of several bodies pile up.
  if (call.bytes > MEDIUM_BYTES) collectGarbage();
});
