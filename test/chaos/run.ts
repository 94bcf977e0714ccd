// One run: load and faults together, a quiet spell for everything to end, and then the records.
import { setTimeout as delay } from 'node:timers/promises';
import { Webhook } from 'standardwebhooks';
import { Callers, sightingOf } from './callers.ts';
import { checkTotals, finalsOf } from './check.ts';
import { aim, breakRecovery } from './faults.ts';
import { SECRET, startFleet } from './fleet.ts';
import { watchMemory } from './memory.ts';
import { faultOf, jobOf, RELAY_SHARE } from './plan.ts';

const CALLERS_MAX = 256;
const FAULTS_AT_ONCE = 2;
/** A machine too slow for the load gets this many times `--duration`, and three minutes. */
const OVERRUN = 3;

/** Runs tasks side by side. None may reject. */
class Pool {
  #running = new Set();
  #onEnd = () => {};

  add(task) {
    this.#running.add(task);
    task.then(() => this.#running.delete(task) && this.#onEnd());
  }

  /** Resolves once fewer than `size` are running, or at `deadline`. */
  async below(size, deadline) {
    while (this.#running.size >= size && Date.now() < deadline) {
      await new Promise((resolve) => {
        this.#onEnd = resolve;
        setTimeout(resolve, 250);
      });
    }
  }
}

function receive(job, { text, headers, body }) {
  const accepted = !job.refusesFirstDelivery || job.deliveries.length > 0;
  let verified = true;
  try {
    new Webhook(SECRET).verify(text, headers);
  } catch {
    verified = false;
  }
  job.deliveries.push({
    ...sightingOf('webhook', body),
    webhookId: headers['webhook-id'],
    verified,
    accepted,
  });
  return accepted ? 204 : 500;
}

/** Faults are spaced by jobs, not by the clock, so that each one meets load on any machine. */
async function applyLoad(fleet, callers, jobs, options, say) {
  const [calling, harming, faults, bySite] = [new Pool(), new Pool(), [], new Map()];
  const startedAt = Date.now();
  const deadline = startedAt + OVERRUN * options.durationMs + 180_000;
  let dueAt = startedAt;

  async function inflict(fault) {
    const { site, inflict } = aim(fleet, fault);
    const record = { ...fault, site };
    faults.push(record);
    const turn = Promise.resolve(bySite.get(site)).then(async () => {
      record.from = Date.now();
      say(`job ${jobs.length}: ${fault.harm} ${fault.victim} (${site}), ${fault.holdMs} ms`);
      await inflict().catch((error) => {
        record.trouble = error.message;
      });
      record.to = Date.now();
    });
    bySite.set(site, turn);
    return turn;
  }

  while (jobs.length < options.jobs && Date.now() < deadline) {
    if (faults.length + 1 <= (jobs.length / options.jobs) * (options.faults + 1)) {
      await harming.below(FAULTS_AT_ONCE, deadline);
      harming.add(inflict(faultOf(options.seed, faults.length)));
      continue;
    }
    // After an outage it catches up by a second's worth at most, or the next faults would bunch up.
    dueAt = Math.max(dueAt + options.durationMs / options.jobs, Date.now() - 1000);
    if (dueAt > Date.now()) await delay(dueAt - Date.now());
    await calling.below(CALLERS_MAX, deadline);
    const job = { ...jobOf(options.seed, jobs.length), at: Date.now(), sightings: [], deliveries: [] };
    jobs.push(job);
    calling.add(callers.run(job));
  }
  await harming.below(1, deadline + 60_000);
  return faults;
}

const isSettled = (job) =>
  job.webhook ? job.deliveries.some(({ accepted }) => accepted) : finalsOf(job).length > 0;

/** Reads each job again, until its record too says that it is over. */
async function audit(callers, jobs, deadline) {
  const isOpen = (job) => !job.audit?.completedAt || job.audit.delivery === 'pending';
  let open = jobs.filter(({ id }) => id);
  do {
    const reading = new Pool();
    for (const job of open) {
      await reading.below(32, Infinity);
      reading.add(callers.audit(job));
    }
    await reading.below(1, Infinity);
    open = open.filter(isOpen);
    await delay(500);
  } while (open.length > 0 && Date.now() < deadline);
}

export async function run(options, say) {
  const jobs = [];
  // With the margin, a little above the average, so that the backlog after each fault presses on the limit.
  const limit = Math.max(5, Math.ceil((1.6 * RELAY_SHARE * options.jobs * 1000) / options.durationMs));
  const fleet = await startFleet({
    callsPerSecond: limit,
    keepResults: options.soak ? '10s' : '24h',
    // ONNX Runtime keeps the working memory of its largest batch, so a soak must meet that batch early.
    slowModel: options.soak ? { max_batch: 4 } : {},
    answerDelivery: (delivery) => receive(jobs[Number(delivery.path.slice(1))], delivery),
  });
  say('The fleet is ready');
  const callers = new Callers(fleet);
  const judgeMemory = options.soak ? watchMemory(fleet, options.durationMs) : () => [];
  let loading = true;
  if (options.breakRecovery) void breakRecovery(fleet, () => !loading);
  const faults = await applyLoad(fleet, callers, jobs, options, say);
  loading = false;
  const memory = judgeMemory();

  say('Waiting for every job to end');
  const deadline = Date.now() + options.settleMs;
  const readTotals = () => fleet.redis.client.hgetall('{sluice}:counters');
  while (Date.now() < deadline && !jobs.every(isSettled)) await delay(500);
  // The audit reads each job at least once, however late, but does not wait for ever on a dead fleet.
  setTimeout(() => callers.stop(), OVERRUN * options.durationMs + options.settleMs).unref();
  // A soak's results are gone by now.
  if (!options.soak) await audit(callers, jobs, deadline);
  // Jobs whose gateway died under a synchronous caller are known only to Redis.
  while (Date.now() < deadline && [...checkTotals(await readTotals())].length > 0) await delay(500);
  callers.stop();

  const thaws = faults
    .filter(({ harm, victim }) => harm === 'freeze' && (victim === 'relay' || victim === 'host'))
    .map(({ to }) => to);
  return {
    jobs,
    faults,
    memory,
    retries: callers.retries,
    counters: await readTotals(),
    upstream: { calls: await fleet.upstream.calls(), limit, thaws },
    logs: Object.fromEntries([...fleet.gateways, ...fleet.hosts].map(({ name, log }) => [name, log()])),
  };
}
