// Load on one split, from callers who each send the next input as soon as they have an answer.
import { SetupError } from '../../../core/errors.ts';
import { isJsonObject, parseJson } from '../../../core/json.ts';
import type { Client } from '../../client.ts';

export interface Figures {
  perSecond: number;
  p50: number;
  p99: number;
  callers: number;
}

export interface Load {
  client: Client;
  model: string;
  /** JSON bodies, sent in turn. */
  samples: string[];
  windowMs: number;
}

/** Sluice refines its batch sizes while it serves, and runtimes have their own warm-up. */
const WARM_UP_SHARE = 0.4;

export const percentile = (values: number[], share: number): number =>
  values.toSorted((a, b) => a - b)[Math.min(values.length - 1, Math.floor(values.length * share))] ?? 0;

async function call({ client, model }: Load, body: string): Promise<void> {
  const reply = await client.send(`/predictions/${model}`, body);
  if (reply.statusCode === 200) return reply.body.dump({ limit: Number.MAX_SAFE_INTEGER });
  const problem = parseJson(await reply.body.text());
  throw new SetupError(`A sample failed: ${isJsonObject(problem) ? problem.detail : reply.statusCode}`);
}

/** For a slow model, both the warm-up and the window last until there have been as many answers as callers. */
export async function measure(load: Load, callers: number): Promise<Figures> {
  const { samples, windowMs } = load;
  let phase: 'warming' | 'measuring' | 'over' = 'warming';
  let phaseEndsAt = performance.now() + windowMs * WARM_UP_SHARE;
  let latencies: number[] = [];
  let sent = 0;

  async function caller(): Promise<void> {
    for (let sentAt = performance.now(); phase !== 'over'; ) {
      await call(load, samples[sent++ % samples.length] ?? '');
      const now = performance.now();
      record(now - sentAt, now);
      sentAt = now;
    }
  }
  function record(ms: number, now: number): void {
    if (phase === 'over' || latencies.push(ms) < callers || now < phaseEndsAt) return;
    if (phase === 'warming') [phase, phaseEndsAt, latencies] = ['measuring', now + windowMs, []];
    else phase = 'over';
  }
  await Promise.all(Array.from({ length: callers }, caller)).finally(() => {
    phase = 'over';
  });

  // Little's law. Answers come a batch at a time, so a count would depend on where the window's edges fell.
  const meanMs = latencies.reduce((sum, ms) => sum + ms, 0) / latencies.length;
  return {
    perSecond: (1000 * callers) / meanMs,
    p50: percentile(latencies, 0.5),
    p99: percentile(latencies, 0.99),
    callers,
  };
}

/** The best rate within the target, or else the lone caller's figures. `at` measures with so many callers. */
export async function measureWithin(
  targetMs: number,
  callersMax: number,
  at: (callers: number) => Promise<Figures>,
): Promise<Figures> {
  let best = await at(1);
  let [met, missed] = [1, best.p99 <= targetMs ? callersMax + 1 : 1];
  // It quadruples the callers until they are too many, then closes the gap to a tenth.
  while (missed - met > Math.max(1, met / 10)) {
    const callers = missed > callersMax ? Math.min(callersMax, met * 4) : Math.round(Math.sqrt(met * missed));
    const figures = await at(Math.max(callers, met + 1));
    if (figures.p99 > targetMs) missed = figures.callers;
    else met = figures.callers;
    if (figures.p99 <= targetMs && figures.perSecond > best.perSecond) best = figures;
  }
  return best;
}
