// A runner. The user's code is kept out of the pipeline worker, so that it cannot stall a lease.
import { AsyncLocalStorage, createHook } from 'node:async_hooks';
import { writeSync } from 'node:fs';
import { inspect } from 'node:util';
import { messageOf } from '../../src/core/errors.ts';
import type { Pipeline } from '../../types/pipeline.d.ts';
import { importCompiled, inAuthorsTerms } from '../hooks/module.ts';
import type { PipelineVersion } from '../process/messages.ts';
import { ignoreGroupSignals } from '../process/signals.ts';
import { ACTIVITY_FD, type FromRunner, type ToRunner } from './protocol.ts';
import { Run } from './run.ts';

const HEARTBEAT_MS = 250;

const send: (message: FromRunner) => void = process.send?.bind(process) ?? (() => {});
// Some libraries report to any parent they find.
process.send = undefined;

const runs = new Map<number, Run>();
const current = new AsyncLocalStorage<Run>();
let loaded: { pipeline: PipelineVersion; main: Pipeline };
let noted = 0;

function note(id: number): void {
  noted = id;
  writeSync(ACTIVITY_FD, `${id}\n`);
}

async function load(pipeline: PipelineVersion): Promise<void> {
  const main = (await importCompiled(pipeline.compiled)).default;
  if (typeof main !== 'function')
    throw new Error('its default export must be a function, as docs/custom-code.md describes.');
  loaded = { pipeline, main: main as Pipeline };
}

function handle(message: ToRunner): void {
  if (message.type === 'load') {
    load(message.pipeline).then(
      () => send({ type: 'loaded' }),
      (error) => send({ type: 'loaded', error: inAuthorsTerms(messageOf(error)) }),
    );
  } else if (message.type === 'run') {
    const run = new Run(message.run, loaded.pipeline, send, () => runs.delete(message.run));
    runs.set(run.id, run);
    note(run.id);
    current.run(run, () => run.start(loaded.main, message));
  } else {
    const run = runs.get(message.run);
    if (!run) return;
    if (message.type === 'answer') run.answer(message.step, message.result);
    else current.run(run, () => run.abort());
  }
}

ignoreGroupSignals();
createHook({
  before() {
    const id = current.getStore()?.id;
    if (id !== undefined && id !== noted) note(id);
  },
}).enable();
setInterval(note, HEARTBEAT_MS, 0);
process.on('disconnect', () => process.exit(0));
// A throw from a timer, or from a promise that nobody awaits, fails only the run that made it.
process.on('uncaughtException', onStrayError).on('unhandledRejection', onStrayError);
// Messages that arrive together are handled apart, so that runs' code is not interleaved.
process.on('message', (message: ToRunner) => setImmediate(handle, message));

function onStrayError(error: unknown): void {
  const run = current.getStore();
  if (run) {
    run.fail(error);
    return;
  }
  console.error(inAuthorsTerms(inspect(error)));
  process.exit(1);
}
