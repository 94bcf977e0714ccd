// A slice's one loop: poll for demand, then load, evict or take a lease as placement decides.

import { messageOf } from '../../src/core/errors.ts';
import { modelTarget, type Target } from '../../src/core/job.ts';
import { limits } from '../../src/core/limits.ts';
import {
  type Candidate,
  type Capacity,
  type Demand,
  evictionsFor,
  nextToLoad,
  nextToServe,
} from '../../src/core/placement.ts';
import { Wakeup } from '../../src/core/wakeup.ts';
import type { ClaimedJob, JobOutcome, Lease } from '../../src/queue/leases/lease.ts';
import { type Availability, LeaseClient } from '../../src/queue/leases/lease-client.ts';
import type { RedisLink } from '../../src/queue/redis/link.ts';
import type { AssignModels } from '../process/messages.ts';
import type { DirectCalls } from './direct-calls.ts';
import { HostedModel } from './hosted-model.ts';
import { ModelLoop, refuseAll } from './model-loop.ts';
import type { Reporter } from './reporter.ts';
import type { Runner, SliceContext } from './runner.ts';

type Choice = Candidate & { model: HostedModel };

/** How often a slice looks again while other models have jobs waiting. */
const RIVALS_MS = 50;
/** The first slice loads all that fit, so that each is checked at start. The others leave some room. */
const PRELOADS = { atOnce: 4, inLaterSlices: 4 };

const availabilityByState: Record<Candidate['state'], Availability> = {
  resident: 'resident',
  loading: 'resident',
  absent: 'able',
  unable: 'unable',
};

export class Consumer {
  readonly #models = new Map<string, HostedModel>();
  readonly #retired = new Set<HostedModel>();
  readonly #wakeup = new Wakeup();
  readonly #leases: LeaseClient;
  readonly #capacity: Capacity;
  readonly #loop: Promise<void>;
  #serving: { model: HostedModel; loop: ModelLoop } | undefined;
  #retirements: Promise<unknown> = Promise.resolve();
  #hasRivals = false;
  #stopping = false;

  constructor(
    link: RedisLink,
    workerId: string,
    readonly context: SliceContext,
    readonly reporter: Reporter,
    readonly direct?: DirectCalls,
  ) {
    const { exclusive, maxModels, memoryBytes } = context.slice;
    this.#capacity = { maxModels: exclusive ? 1 : (maxModels ?? Infinity), memoryBytes };
    this.#leases = new LeaseClient(link, workerId, (target) => this.#hearOffer(target));
    reporter.watch(this.#models);
    this.#loop = this.#run();
  }

  assign({ models, broken }: AssignModels): void {
    const names = new Set([...models.map(({ name }) => name), ...Object.keys(broken)]);
    for (const [name, model] of this.#models) {
      if (!names.has(name) && this.#models.delete(name)) this.#retired.add(model);
    }
    const isFull = models.filter(({ settings }) => settings.resident).length >= this.#capacity.maxModels;
    for (const model of models) {
      if (model.settings.resident || !isFull) this.#hosted(model.name).assign(model);
      else this.#hosted(model.name).turnAway('Resident models fill every slice. Raise slices.max_models.');
    }
    for (const [name, reason] of Object.entries(broken)) this.#hosted(name).markBroken(reason);
    // Loading needs no Redis, so it need not wait for a poll.
    this.#tendEngines(this.#choices([]));
    this.#changed();
  }

  async stop(): Promise<void> {
    this.#stopping = true;
    this.#serving?.loop.close();
    this.#wakeup.wake();
    await this.#loop;
    this.#serving?.loop.close();
    await this.#serving?.loop.done;
    await Promise.all([...this.#models.values(), ...this.#retired].map((model) => model.unload()));
  }

  readonly #changed = (): void => {
    this.reporter.report();
    this.#wakeup.wake();
  };

  #hosted(name: string): HostedModel {
    let model = this.#models.get(name);
    if (!model) {
      const { onLoad, onDeath } = this.reporter;
      model = new HostedModel(name, this.context, { onChange: this.#changed, onLoad, onDeath });
      model.preload = 'ifRoom';
      this.#models.set(name, model);
    }
    return model;
  }

  #hearOffer(target: Target | undefined): void {
    const loop = this.#serving?.loop;
    const isKnown = this.#hasRivals && loop && !loop.isIdle;
    if (!isKnown && (!loop || target !== loop.lease.target)) this.#wakeup.wake();
  }

  async #run(): Promise<void> {
    while (!this.#stopping) {
      let sleepMs: number = limits.tickMs;
      try {
        sleepMs = await this.#step();
      } catch (error) {
        this.context.log.debug({ cause: messageOf(error) }, 'Could not poll the queue');
        sleepMs = 2 * RIVALS_MS;
      }
      await this.#wakeup.sleep(sleepMs);
    }
  }

  /** Resolves with how long it may sleep. */
  async #step(): Promise<number> {
    const availabilities = this.#choices([]).map(({ model, state }) => [
      modelTarget(model.name),
      availabilityByState[state],
    ]);
    const demands = await this.#leases.pollDemand(Object.fromEntries(availabilities));
    this.reporter.alive();
    if (this.#stopping) return 0;

    this.#tendEngines(this.#choices(demands));
    await this.#loadOnDemand(this.#choices(demands));
    await this.#takeNextLease(this.#choices(demands));

    const rivals = demands.filter(({ target }) => target !== this.#serving?.loop.lease.target);
    this.#hasRivals = rivals.some(({ ready }) => ready > 0);
    return Math.min(
      this.#hasRivals ? RIVALS_MS : limits.tickMs,
      ...rivals.map(({ nextStartMs }) => nextStartMs ?? Infinity),
    );
  }

  #choices(demands: Demand[]): Choice[] {
    const now = performance.now();
    return [...this.#models.values()].map((model) => {
      const loop = this.#serving?.model === model ? this.#serving.loop : undefined;
      return {
        model,
        ...model.candidate(now),
        serving: loop && { forMs: now - loop.startedAt, idle: loop.isIdle },
        demand: demands.find(({ target }) => target === modelTarget(model.name)),
      };
    });
  }

  /** False if one of them is being served, in which case its lease is now ending. */
  #areFree(models: HostedModel[]): boolean {
    if (!this.#serving || !models.includes(this.#serving.model)) return true;
    this.#serving.loop.close();
    return false;
  }

  #makeSpace(evict: Choice[]): Promise<unknown> {
    const gone = evict.map(({ model }) => model.unload());
    this.reporter.report();
    // V8 would keep the tokenizers and buffers of evicted models for hundreds of swaps.
    if (evict.length > 0) Promise.all(gone).then(() => globalThis.gc?.());
    return Promise.all([...gone, this.#retirements]);
  }

  /** Whatever the engines need regardless of jobs: retiring, replacing and preloading. */
  #tendEngines(choices: Choice[]): void {
    for (const model of this.#retired) {
      if (!this.#areFree([model])) return;
      this.#retired.delete(model);
      this.#retirements = Promise.all([this.#retirements, model.unload()]).then(() => {});
    }
    if (this.#serving && this.#serving.loop.runner !== this.#serving.model.runner) this.#serving.loop.close();
    for (const { model } of choices) {
      model.upgrade();
      if (!model.isStale || !this.#areFree([model])) continue;
      model.replace();
      this.#changed();
    }
    for (const choice of choices.toSorted((a, b) => Number(b.keepResident) - Number(a.keepResident))) {
      if (choice.model.preload) this.#preload(choice, choices);
    }
  }

  #preload(choice: Choice, choices: Choice[]): void {
    const { model } = choice;
    if (model.runner || model.isLoading) {
      if (model.runner) model.preload = undefined;
      return;
    }
    const others = choices.filter((other) => other !== choice);
    const inState = (...states: Candidate['state'][]) =>
      others.filter(({ state }) => states.includes(state)).length;
    const evict = evictionsFor(choice, others, this.#capacity);
    if (model.preload === 'ifRoom') {
      const hasEnough =
        this.context.slice.index > 0 && inState('resident', 'loading') >= PRELOADS.inLaterSlices;
      if (hasEnough || evict?.length !== 0) model.preload = undefined;
      if (!model.preload || inState('loading') >= PRELOADS.atOnce) return;
    }
    if (!evict || !this.#areFree(evict.map((each) => each.model))) return;
    model.load(this.#makeSpace(evict));
    choice.state = 'loading';
    for (const each of evict) each.state = 'absent';
  }

  async #loadOnDemand(choices: Choice[]): Promise<void> {
    const next = nextToLoad(choices, this.#capacity);
    if (!next || !this.#areFree(next.evict.map(({ model }) => model))) return;
    const { model } = next.load;
    const lease = await this.#leases.take(modelTarget(model.name));
    // Joining shows the other slices that this model has a holder.
    if (!lease || !(await lease.settleAndClaim({ outcomes: [], busyMs: 0, want: 0, busy: true }))) return;
    // The models may have been assigned again meanwhile.
    const choicesNow = this.#choices(choices.flatMap(({ demand }) => demand ?? []));
    const load = choicesNow.find((choice) => choice.model === model && choice.state === 'absent');
    const evict = load && evictionsFor(load, choicesNow, this.#capacity);
    if (!evict || !this.#areFree(evict.map((each) => each.model))) return lease.leave();
    model.reservedLease = lease;
    model.load(this.#makeSpace(evict));
  }

  async #takeNextLease(choices: Choice[]): Promise<void> {
    const next = choices.find(({ model }) => model.runner && model.reservedLease) ?? nextToServe(choices);
    if (!next) return;
    const { model } = next;
    if (this.#serving && next.state !== 'unable') return this.#serving.loop.close();
    const lease = model.reservedLease ?? (await this.#leases.take(modelTarget(model.name)));
    model.reservedLease = undefined;
    if (!lease) return;
    if (next.state === 'unable') await refuseAll(lease, model.reason);
    else if (model.runner && !this.#stopping) this.#serve(model, model.runner, lease);
    else await lease.leave();
  }

  #serve(model: HostedModel, runner: Runner, lease: Lease): void {
    const loop = new ModelLoop(
      lease,
      runner,
      {
        screen: (job) => screenVersion(job, runner.model.version, model.desiredVersion),
        onIdle: () => this.#hasRivals && this.#wakeup.wake(),
        onCrash: (culprit) => model.noteCulprit(culprit),
        onSuccess: (work) => this.reporter.onSuccess(model.name, work),
        onBatch: (batch) => {
          model.usedAt = performance.now();
          if (batch.rows > 0) model.noteGoodBatch();
          this.reporter.onBatch(model.name, batch);
          if (runner.isBloated()) loop.close();
        },
      },
      this.context.log,
      this.direct,
    );
    this.#serving = { model, loop };
    loop.done.then(() => {
      this.#serving = undefined;
      this.#wakeup.wake();
    });
  }
}

/** A job that names a version is answered by that version or not at all. */
function screenVersion(
  { id, spec }: ClaimedJob,
  running: string,
  coming: string | undefined,
): JobOutcome | undefined {
  if (!spec.pinned || spec.version === running) return undefined;
  if (spec.version === coming) return { id, state: 'queued', delayMs: 2 * RIVALS_MS };
  const error = `Version ${spec.version} was replaced before this job ran. Send it again, by the model's name.`;
  return { id, state: 'failed', report: { code: 'model_not_found', error } };
}
