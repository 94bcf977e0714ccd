// Which failures the faults of a run can have caused, and how many. With no faults, none.

/** A lease lapses in 6 s, a silenced connection is replaced sooner, and then a sweep and a start follow. */
const AFTERMATH_MS = 10_000;
/** A call to Redis is given up after 1.8 s, of which a busy machine may use some. */
const NOTICED_MS = 1000;

const isNoticed = ({ harm, from, to }) => (harm !== 'freeze' && harm !== 'stall') || to - from >= NOTICED_MS;
const isOnHost = ({ site }) => !site.startsWith('gateway');

/** Whether the fault can part such a process from Redis. A frozen supervisor's children go on working. */
const cutsOff = (program) => (fault) =>
  isOnHost(fault) &&
  isNoticed(fault) &&
  (['redis', 'connections', 'host', program, `direct ${program}`].includes(fault.victim) ||
    (fault.victim === 'supervisor' && fault.harm === 'kill'));

const endsEngine = (fault) => fault.victim.endsWith('engine') && isNoticed(fault);

/** The faults that were in force, or not yet recovered from, at some time between `from` and `to`. */
const during = (faults, from, to) =>
  faults.filter((fault) => fault.from <= to && from <= (fault.to ?? Infinity) + AFTERMATH_MS);

/** For each code: which faults cause it, how many of them one job must meet, and how many jobs one can fail. */
const rulesFor = (callsPerSecond) => ({
  // A lease holds a batch and the next.
  too_many_attempts: { causes: (job) => cutsOff(job.relay ? 'relay' : 'consumer'), needs: 6, jobsEach: 512 },
  engine_crashed: { causes: (job) => !job.relay && endsEngine, needs: 3, jobsEach: 1 },
  // Three kills during a load put a model in quarantine, which fails all that waits for it.
  model_unavailable: { causes: (job) => !job.relay && endsEngine, needs: 3, jobsEach: Infinity },
  // A whole second's calls may be in flight at once.
  outcome_unknown: {
    causes: (job) => job.relay && job.method === 'POST' && cutsOff('relay'),
    needs: 1,
    jobsEach: callsPerSecond,
  },
});

export const CASUALTY_CODES = Object.keys(rulesFor(0));

/** Takes `{ job, code, from, to }`, and gives those that the faults do not account for. */
export function unexplained(failures, faults, callsPerSecond) {
  const rules = rulesFor(callsPerSecond);
  const charged = Object.fromEntries(CASUALTY_CODES.map((code) => [code, new Map()]));
  return failures
    .toSorted((a, b) => a.to - b.to)
    .filter(({ job, code, from, to }) => {
      const { causes, needs, jobsEach } = rules[code];
      const met = during(faults, from, to).filter(causes(job) || (() => false));
      const payer = met.find((fault) => (charged[code].get(fault) ?? 0) < jobsEach);
      if (met.length < needs || !payer) return true;
      charged[code].set(payer, (charged[code].get(payer) ?? 0) + 1);
      return false;
    });
}

/** A request met a dead gateway or a 503. */
export function explainsRetry(faults, { site, code, from, to }) {
  const met = during(faults, from, to);
  if (code === 'model_unavailable') return met.filter(endsEngine).length >= 3;
  return met.some(
    (fault) =>
      fault.victim === 'redis' ||
      (fault.site === site && ['gateway', 'supervisor', 'host', 'connections'].includes(fault.victim)) ||
      (fault.harm === 'restart' && site.startsWith('serve')),
  );
}

/** A webhook came again after it was accepted. A stopping host hands on the attempts that it has in flight. */
export const explainsRepeat = (faults, from, to) =>
  during(faults, from, to).some((fault) => cutsOff('webhooks')(fault) || fault.harm === 'restart');
