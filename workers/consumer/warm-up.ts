// What is learnt by running a model before it serves: that it runs, whether it can batch, and how far.

import { BatchCosts } from '../../src/core/batching/costs.ts';
import { SetupError } from '../../src/core/errors.ts';
import { limits } from '../../src/core/limits.ts';
import { bytesIn } from '../../src/core/tensor/result-size.ts';
import { splitRows } from '../../src/core/tensor/split.ts';
import type { Signature, Tensors } from '../../src/core/tensor/tensor.ts';
import { type Engine, RunFailed } from '../engine/engine.ts';
import type { Task } from '../models/tasks/task.ts';
import { differingOutput } from './compare.ts';
import { joinRows, layoutOf } from './rows.ts';

export type Batching =
  | { costs: BatchCosts; probed?: RowShapes }
  | { costs?: undefined; probed?: undefined; unbatchedBecause: string };

/** The shape of a row of input, and of the row of output that every probe of that shape gave. */
type RowShapes = { input: string; output: string };

/** Whether a row's shape depends on its content after all, and so perhaps on its neighbours'. */
export function changesShape({ probed }: Batching, feeds: Tensors, outputs: Tensors): boolean {
  return (
    probed !== undefined && rowShapesOf(outputs) !== probed.output && rowShapesOf(feeds) === probed.input
  );
}

/** A slow model gets the least that can show anything; serving refines the timings. */
const PROBING_MS = 1000;
const TIMING_MS = 300;
/** Each batch also wakes the consumer, the gateway and perhaps Redis, on caches that the model has just filled. */
const BATCH_OVERHEAD_MS = 4;

interface Probe {
  feeds: Tensors;
  outputs: Tensors;
}

const reduced = (task: Task, outputs: Tensors, feeds: Tensors) => task.reduce?.(outputs, feeds) ?? outputs;

const rowShapesOf = (tensors: Tensors) => layoutOf(tensors, undefined).group;

function runOrRefusal(engine: Engine, feeds: Tensors): Promise<Tensors | RunFailed> {
  return engine.run(feeds).catch((error) => {
    if (error instanceof RunFailed) return error;
    throw error;
  });
}

async function runProbes(engine: Engine, task: Task): Promise<Probe[] | 'oversized'> {
  const startedAt = performance.now();
  const passed: Probe[] = [];
  let refusal: RunFailed | undefined;
  for (const feeds of await task.probes()) {
    if (passed.length >= 2 && performance.now() - startedAt > PROBING_MS) break;
    const outputs = await runOrRefusal(engine, feeds);
    if (outputs instanceof RunFailed) refusal ??= outputs;
    else if (bytesIn(outputs) > limits.resultBytesMax) return 'oversized';
    else passed.push({ feeds, outputs: reduced(task, outputs, feeds) });
  }
  if (refusal && passed.length === 0 && !task.guessesProbes) {
    throw new SetupError(`The model failed its trial run: ${refusal.message}`);
  }
  return passed;
}

/** Exporters misname or fix the outputs' batch dimension, so only the probes can speak for those. */
function signatureObjection({ inputs }: Signature): string | undefined {
  const fixed = inputs.find(({ shape }) => shape && typeof shape[0] !== 'string');
  return fixed && `${fixed.name} has no variable first dimension`;
}

async function probeObjection(engine: Engine, task: Task, probes: Probe[]): Promise<string | undefined> {
  const layouts = probes.map(({ feeds }) => layoutOf(feeds, task.padding));
  const alike = probes.filter(
    (_, index) => layouts[index]?.rows && layouts[index].group === layouts[0]?.group,
  );
  if (alike.length < 2)
    return 'there were not two sample inputs that it accepts, to check batching with; give it an `example`';

  const outputs = await runOrRefusal(
    engine,
    joinRows(
      alike.map(({ feeds }) => feeds),
      task.padding,
    ),
  );
  if (outputs instanceof RunFailed)
    return `it failed on a batch of inputs that it accepts alone: ${outputs.message}`;
  const parts = splitRows(
    outputs,
    alike.map(({ feeds }) => layoutOf(feeds, task.padding).rows ?? 0),
  );
  if (!parts) return 'its outputs do not have one row for each row of input';
  const [differing] = alike.flatMap(
    (probe, index) =>
      differingOutput(probe.outputs, reduced(task, parts[index] ?? {}, probe.feeds), engine.takesJson) ?? [],
  );
  return differing && `${differing} changed when other inputs shared the batch`;
}

async function timeBatches(engine: Engine, task: Task, probe: Probe, maxRows: number): Promise<BatchCosts> {
  const { rows, length } = layoutOf(probe.feeds, task.padding);
  const [row = probe.feeds] = splitRows(probe.feeds, [1, (rows ?? 1) - 1]) ?? [];
  const costs = new BatchCosts(length, maxRows, BATCH_OVERHEAD_MS, engine.lastCpuMs);
  const startedAt = performance.now();
  const hasTime = () => performance.now() - startedAt < TIMING_MS;
  for (let size = 0; size === 0 || (costs.isWorthTiming(size) && hasTime()); size++) {
    const feeds = joinRows(new Array(2 ** size).fill(row), task.padding);
    // The first run of a size also pays for its memory, and a quick one is mostly noise.
    for (let repeat = 0, spentMs = 0; repeat < 3 && spentMs < 20; repeat++) {
      const runAt = performance.now();
      if ((await runOrRefusal(engine, feeds)) instanceof RunFailed) return costs;
      costs.record(length * 2 ** size, performance.now() - runAt);
      spentMs += performance.now() - runAt;
    }
  }
  return costs;
}

/** Throws if the model cannot run at all. */
export async function warmUp(engine: Engine, task: Task, maxRows: number): Promise<Batching> {
  const probes = await runProbes(engine, task);
  // More probes, and then batches of them, would take gigabytes.
  if (probes === 'oversized') return { unbatchedBecause: 'the outputs of one input are too large to batch' };
  const objection =
    maxRows === 1
      ? 'max_batch is 1'
      : (task.unbatchedBecause ??
        signatureObjection(engine.signature) ??
        (await probeObjection(engine, task, probes.slice(0, maxRows))));
  const [first] = probes;
  if (objection || !first) return { unbatchedBecause: objection ?? 'it has no sample input' };
  const probed =
    task.reduce || task.padding
      ? undefined
      : { input: rowShapesOf(first.feeds), output: rowShapesOf(first.outputs) };
  return { costs: await timeBatches(engine, task, first, maxRows), probed };
}
