// What a worker should not claim, given the calls that it holds and that wait for a permit.
import type { UpstreamCall } from './upstream-call.ts';

/** With this many lanes waiting for one model, another would not go sooner. */
const LANES_EACH_MODEL_MAX = 16;
/** Each waiting lane is weighed whenever the worker asks for permits. */
const LANES_MAX = 64;

/** In the form that leases/skip.lua reads. */
export function lanesToSkip(calls: UpstreamCall[]): Record<string, true> {
  const names: string[] = [];
  const lanesByModel = new Map<string, number>();
  const firsts = calls.filter(({ waiting }) => !waiting?.isFollower);
  for (const { waiting, job, applicant } of firsts) {
    if (!waiting) return { high: true, low: true };
    const { lane, closed } = waiting;
    const ofModel = `${job.priority}|${applicant.model}`;
    const lanes = (lanesByModel.get(ofModel) ?? 0) + 1;
    lanesByModel.set(ofModel, lanes);
    names.push(lane);
    if (closed === 'upstream') names.push('high', 'low');
    if (closed === 'background') names.push('low');
    if (closed === 'model') names.push(`high|${applicant.model}`, `low|${applicant.model}`);
    if (lanes >= LANES_EACH_MODEL_MAX) names.push(ofModel);
  }
  // Background jobs that an outage holds must leave room for callers who wait.
  for (const priority of ['high', 'low']) {
    if (firsts.filter(({ job }) => job.priority === priority).length >= LANES_MAX) names.push(priority);
  }
  return Object.fromEntries(names.map((name) => [name, true]));
}
