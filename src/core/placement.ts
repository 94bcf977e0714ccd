// Which model a slice serves, and which it loads. Pure: the consumer supplies the facts and acts on the answers.
import type { Target } from './job.ts';

/** What is waiting for one model or upstream, across all hosts. */
export interface Demand {
  target: Target;
  ready: number;
  /** Ready jobs whose callers are waiting. */
  high: number;
  oldestMs: number;
  nextStartMs?: number;
  /** A lease is waiting to be taken. */
  offered: boolean;
  holders: number;
  jobMs?: number;
  /** Other workers that have it loaded, and that could load it. */
  residentElsewhere: number;
  ableElsewhere: number;
}

/** One model as this slice sees it. */
export interface Candidate {
  /** `unable`: it failed to load or keeps crashing, so its jobs are owed the reason. */
  state: 'resident' | 'loading' | 'absent' | 'unable';
  keepResident: boolean;
  bytes: number;
  loadMs: number;
  /** Since it became resident, and since it last ran a job. */
  residentMs: number;
  unusedMs: number;
  /** Set while this slice holds its lease. `idle` when that has no jobs. */
  serving?: { forMs: number; idle: boolean };
  demand?: Demand;
}

export interface Capacity {
  maxModels: number;
  memoryBytes: number;
}

/** Staying nine times as long as a load took holds the cost of switching near 10%. */
const STAY_PER_LOAD = 9;
/** Between resident models a switch costs only a new lease. */
const QUANTUM_MS = 100;
/** A background job is as urgent as a waiting caller's once it is this much older. */
const WAITING_CALLER_HEAD_START_MS = 1000;
/** Backlog counts for nothing against this much age, so that no flood can starve a quiet model. */
const BACKLOG_WEIGHT_MAX = 4;
/** A slice that already has the model gets this long to turn to it. */
const RESIDENT_GRACE_MS = 1000;

const readyOf = ({ demand }: Candidate) => demand?.ready ?? 0;

function urgency({ demand, unusedMs }: Candidate): number {
  if (!demand) return 0;
  // By its oldest job alone, a flooded model would win back every lease that it gave up.
  const waitedMs = Math.min(demand.oldestMs, unusedMs);
  // A model that another slice is serving gives way to one that nobody is.
  return (waitedMs + (demand.high > 0 ? WAITING_CALLER_HEAD_START_MS : 0)) / (1 + demand.holders) ** 4;
}

const mostOf = <C>(candidates: C[], score: (candidate: C) => number): C | undefined =>
  candidates.toSorted((a, b) => score(b) - score(a))[0];

/** The model whose lease to take next, if it is time to leave the present one. */
export function nextToServe<C extends Candidate>(candidates: C[]): C | undefined {
  const current = candidates.find(({ serving }) => serving)?.serving;
  if (current && !current.idle && current.forMs < QUANTUM_MS) return undefined;
  const waiting = candidates.filter(({ state, serving, demand }) => {
    if (serving || !demand?.offered) return false;
    if (state === 'unable') return demand.residentElsewhere + demand.ableElsewhere === 0;
    return state === 'resident';
  });
  const isBusy = current && !current.idle;
  const ownHolders = candidates.find(({ serving }) => serving)?.demand?.holders ?? 1;
  // A busy slice leaves only for a model that has fewer slices than its own.
  return mostOf(
    isBusy ? waiting.filter(({ demand }) => (demand?.holders ?? 0) < ownHolders) : waiting,
    urgency,
  );
}

function needsAnotherSlice({ demand, loadMs }: Candidate): boolean {
  if (!demand?.offered) return false;
  if (demand.holders === 0)
    return demand.residentElsewhere === 0 || demand.oldestMs > loadMs + RESIDENT_GRACE_MS;
  if (demand.jobMs === undefined) return false;
  return (demand.ready * demand.jobMs) / demand.holders > STAY_PER_LOAD * loadMs;
}

/** The largest unserved backlog, aged. */
function claimToLoad({ demand }: Candidate): number {
  if (!demand) return 0;
  const weight = Math.min(BACKLOG_WEIGHT_MAX, 1 + Math.log10(demand.ready));
  return demand.holders > 0 ? -1 / weight : (1 + demand.oldestMs) * weight;
}

function mayEvict(resident: Candidate, newcomer: Candidate): boolean {
  if (resident.state !== 'resident' || resident.keepResident) return false;
  if (readyOf(resident) === 0 && resident.serving?.idle !== false) return true;
  // Helping another slice is no reason to drop a backlog of one's own.
  return newcomer.demand?.holders === 0 && resident.residentMs >= STAY_PER_LOAD * resident.loadMs;
}

/** What must go for `newcomer` to fit; undefined if it cannot fit yet. A slice with nothing to evict takes any one model. */
export function evictionsFor<C extends Candidate>(
  newcomer: C,
  candidates: C[],
  capacity: Capacity,
): C[] | undefined {
  let staying = candidates.filter(({ state }) => state === 'resident' || state === 'loading');
  const leastNeededFirst = staying
    .filter((resident) => mayEvict(resident, newcomer))
    .sort((a, b) => readyOf(a) - readyOf(b) || b.unusedMs - a.unusedMs);
  const fits = () =>
    staying.length < capacity.maxModels &&
    (staying.every(({ keepResident }) => keepResident) ||
      staying.reduce((sum, { bytes }) => sum + bytes, newcomer.bytes) <= capacity.memoryBytes);

  const evicted: C[] = [];
  while (!fits()) {
    const next = leastNeededFirst.shift();
    if (!next) return undefined;
    evicted.push(next);
    staying = staying.filter((resident) => resident !== next);
  }
  return evicted;
}

export function nextToLoad<C extends Candidate>(
  candidates: C[],
  capacity: Capacity,
): { load: C; evict: C[] } | undefined {
  const wanted = candidates.filter(
    (candidate) => candidate.state === 'absent' && needsAnotherSlice(candidate),
  );
  const load = mostOf(wanted, claimToLoad);
  const evict = load && evictionsFor(load, candidates, capacity);
  return load && evict && { load, evict };
}
