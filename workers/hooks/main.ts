// A hooks process. It is not a worker thread, because a thread that runs out of memory can abort
// the whole consumer, and one stuck in native code cannot be ended.
import { performance } from 'node:perf_hooks';
import { inspect } from 'node:util';
import { messageOf, SluiceError } from '../../src/core/errors.ts';
import { clip } from '../../src/core/text.ts';
import { ignoreGroupSignals } from '../process/signals.ts';
import { createHooks } from './hooks.ts';
import { inAuthorsTerms } from './module.ts';
import type { Failure, HookCall, HookReply } from './protocol.ts';

const MESSAGE_LENGTH_MAX = 1000;

/** Past this share of a call's time, other calls' CPU work may be why it is late. */
const BUSY_SHARE = 0.5;

const hooks = createHooks();
const send = process.send?.bind(process);
// Some libraries report to any parent they find.
process.send = undefined;

const stackOf = (error: unknown) => inAuthorsTerms(inspect(error));

function failureOf(error: unknown, { hook }: HookCall): Failure {
  const message = clip(inAuthorsTerms(messageOf(error)), MESSAGE_LENGTH_MAX);
  if (error instanceof SluiceError) return { code: error.code, message, details: error.details };
  return { code: 'handler_failed', message: `The ${hook} hook failed: ${message}`, stack: stackOf(error) };
}

async function answer(call: HookCall): Promise<HookReply> {
  try {
    return { id: call.id, result: await hooks[call.hook](call.argument as never) };
  } catch (error) {
    return { id: call.id, failure: failureOf(error, call) };
  }
}

async function serve(call: HookCall): Promise<void> {
  const atStart = performance.eventLoopUtilization();
  const timer = setTimeout(() => {
    const { utilization } = performance.eventLoopUtilization(atStart);
    if (utilization < BUSY_SHARE) send?.({ id: call.id, hung: true } satisfies HookReply);
  }, call.timeoutMs);
  const reply = await answer(call);
  clearTimeout(timer);
  send?.(reply);
}

ignoreGroupSignals();
process.on('disconnect', () => process.exit(0));
process.on('uncaughtException', (error) => {
  console.error(stackOf(error));
  process.exit(1);
});
// Calls that arrive together start apart, so that each answer leaves as soon as it is ready.
process.on('message', (call: HookCall) => setImmediate(serve, call));
