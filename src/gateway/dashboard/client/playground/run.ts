// Runs one prediction for each model, and follows it to its end even if the gateway restarts meanwhile.
import type { Prediction } from '../../../openapi/replies.ts';
import { call, newIdempotencyKey, Refusal } from '../api.ts';
import { sessionOf, updateSession } from './session.ts';
import { watchStream } from './stream.ts';

const RETRY = { pauseMs: 1000, tries: 600 };
const waiting = { prefer: 'wait=2' };
/** By model. A run that another has replaced stops being followed. */
const latestRuns = new Map<string, AbortController>();

function replaceRun(model: string): AbortSignal {
  const run = new AbortController();
  latestRuns.get(model)?.abort();
  latestRuns.set(model, run);
  updateSession(model, { prediction: undefined, streamed: undefined });
  return run.signal;
}

/** A proxy in front of a gateway that is restarting answers for it. */
const mayPass = (error: unknown) => !(error instanceof Refusal) || [502, 503, 504].includes(error.status);

const poll = (id: string) => call<Prediction>(`v1/predictions/${id}`, { headers: waiting });

async function follow(model: string, start: () => Promise<Prediction>, mayStream = true): Promise<void> {
  const run = replaceRun(model);
  updateSession(model, { problem: undefined, isRunning: true });
  let id: string | undefined;
  for (let failures = 0; sessionOf(model).isRunning; ) {
    const outcome = await (id ? poll(id) : start()).catch((error: Error) => error);
    if (run.aborted) return;
    if (outcome instanceof Error) {
      const isRunning = mayPass(outcome) && ++failures < RETRY.tries;
      updateSession(model, { isRunning, problem: `${outcome.message}${isRunning ? ' Trying again.' : ''}` });
      if (!isRunning) return updateSession(model, { predictionId: undefined });
      await new Promise((resolve) => setTimeout(resolve, RETRY.pauseMs));
      if (run.aborted) return;
    } else {
      const isRunning = !outcome.completed_at;
      if (!id && mayStream && outcome.urls.stream)
        watchStream(
          outcome.urls.stream,
          (text, chunks) => updateSession(model, { streamed: { text, chunks } }),
          run,
        );
      id = outcome.id;
      updateSession(model, { predictionId: id, prediction: outcome, problem: undefined, isRunning });
    }
  }
}

/** `input` goes as it was typed, since parsing it would round large integers. */
export function run(model: string, input: string, mayStream: boolean): void {
  const body = `{"model":${JSON.stringify(model)},"priority":"high","input":${input}}`;
  const headers = { 'content-type': 'application/json', 'idempotency-key': newIdempotencyKey() };
  updateSession(model, { predictionId: undefined });
  follow(model, () => call('v1/predictions', { method: 'POST', headers, body, signal: null }), mayStream);
}

/** After a reload, only the id of the latest run is known. */
export function resume(model: string): void {
  const { predictionId } = sessionOf(model);
  if (predictionId && !latestRuns.has(model)) follow(model, () => poll(predictionId));
}

export function refuse(model: string, problem: string): void {
  replaceRun(model);
  updateSession(model, { problem, predictionId: undefined, isRunning: false });
}
