// The models of one slice: which it is assigned, and what their engines need regardless of jobs.
import { type Candidate, type Capacity, type Demand, evictionsFor } from '../../src/core/placement.ts';
import type { AssignModels } from '../process/messages.ts';
import { HostedModel, type ModelEvents } from './hosted-model.ts';
import type { ModelLoop } from './model-loop.ts';
import type { SliceContext } from './runner.ts';

export type Choice = Candidate & { model: HostedModel };

/** The first slice loads all that fit, so that each is checked at start. The others leave some room. */
const PRELOADS = { atOnce: 4, inLaterSlices: 4 };

export class HostedModels {
  /** By name or, for a version other than the default, by NAME@VERSION. */
  readonly byKey = new Map<string, HostedModel>();
  readonly capacity: Capacity;
  /** A slice runs one model at a time. */
  serving: { model: HostedModel; loop: ModelLoop } | undefined;
  readonly #retired = new Set<HostedModel>();
  #retirements: Promise<unknown> = Promise.resolve();

  constructor(
    readonly context: SliceContext,
    readonly events: ModelEvents,
  ) {
    const { exclusive, maxModels, memoryBytes } = context.slice;
    this.capacity = { maxModels: exclusive ? 1 : (maxModels ?? Infinity), memoryBytes };
  }

  assign({ models, others, broken }: AssignModels): void {
    const otherByKey = new Map(others.map((other) => [`${other.model.name}@${other.model.version}`, other]));
    const keys = new Set([...models.map(({ name }) => name), ...Object.keys(broken), ...otherByKey.keys()]);
    for (const [key, model] of this.byKey) {
      if (!keys.has(key) && this.byKey.delete(key)) this.#retired.add(model);
    }
    const isFull = models.filter(({ settings }) => settings.resident).length >= this.capacity.maxModels;
    for (const model of models) {
      if (model.settings.resident || !isFull) this.#hosted(model.name).assign(model);
      else this.#hosted(model.name).turnAway('Resident models fill every slice. Raise slices.max_models.');
    }
    for (const [key, { model, preload }] of otherByKey) {
      const hosted = this.#hosted(model.name, key);
      hosted.assign(model);
      const { state, facts } = hosted.report;
      const isOurs = preload === 'ifRoom' || this.context.slice.index === 0;
      if (state === 'idle' && !facts && isOurs) hosted.preload = preload;
    }
    for (const [name, reason] of Object.entries(broken)) this.#hosted(name).markBroken(reason);
  }

  /** One for each model, with the demand on whichever of its targets has most jobs ready. */
  choices(demands: Demand[]): Choice[] {
    const now = performance.now();
    const byNeed = demands.toSorted((a, b) => Number(b.offered) - Number(a.offered) || b.ready - a.ready);
    const choices = [...this.byKey.values()]
      // A version is assigned as another ahead of the moment when the default moves on from it.
      .filter(
        (model) => model.isDefault || model.runner || model.version !== this.byKey.get(model.name)?.version,
      )
      .map((model): Choice => {
        const loop = this.serving?.model === model ? this.serving.loop : undefined;
        const { targets } = model;
        return {
          model,
          ...model.candidate(now),
          serving: loop && { forMs: loop.heldMs(now), idle: loop.isIdle },
          demand: byNeed.find(({ target }) => targets.includes(target)),
        };
      });
    // Even a resident model makes way for another of its own versions, whose jobs could otherwise never run.
    const waiting = choices.filter(
      ({ model, state, demand }) => !model.isDefault && state === 'absent' && demand,
    );
    for (const choice of choices)
      choice.keepResident &&= !waiting.some(({ model }) => model.name === choice.model.name);
    return choices;
  }

  /** False if one of them is being served, in which case its lease is now ending. */
  areFree(models: HostedModel[]): boolean {
    if (!this.serving || !models.includes(this.serving.model)) return true;
    this.serving.loop.close();
    return false;
  }

  /** Loads a model once those that make way for it have gone. */
  load(model: HostedModel, evict: Choice[]): void {
    const gone = evict.map((each) => each.model.unload());
    for (const each of evict) if (each.model.isResident) each.model.preload = 'soon';
    // V8 would keep the tokenizers and buffers of evicted models for hundreds of swaps.
    if (evict.length > 0) Promise.all(gone).then(() => globalThis.gc?.());
    model.load(Promise.all([...gone, this.#retirements]));
    this.events.onChange();
  }

  /** Retires, replaces and preloads. */
  tend(demands: Demand[]): void {
    for (const model of this.#retired) {
      if (!this.areFree([model])) return;
      this.#retired.delete(model);
      this.#retirements = Promise.all([this.#retirements, model.unload()]).then(() => {});
    }
    if (this.serving && this.serving.loop.runner !== this.serving.model.runner) this.serving.loop.close();
    for (const model of this.byKey.values()) {
      model.upgrade();
      if (!model.isStale || !this.areFree([model])) continue;
      model.replace(this.byKey.get(`${model.name}@${model.version}`));
      this.events.onChange();
    }
    const choices = this.choices(demands);
    for (const choice of choices.toSorted((a, b) => Number(b.keepResident) - Number(a.keepResident))) {
      if (choice.model.preload) this.#preload(choice, choices);
    }
  }

  unloadAll(): Promise<unknown> {
    return Promise.all([...this.byKey.values(), ...this.#retired].map((model) => model.unload()));
  }

  #hosted(name: string, key = name): HostedModel {
    let model = this.byKey.get(key);
    if (!model) {
      model = new HostedModel(name, this.context, this.events, key === name);
      if (model.isDefault) model.preload = 'ifRoom';
      this.byKey.set(key, model);
    }
    return model;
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
    const evict = evictionsFor(choice, others, this.capacity);
    if (model.preload === 'ifRoom') {
      const hasEnough =
        this.context.slice.index > 0 && inState('resident', 'loading') >= PRELOADS.inLaterSlices;
      if (hasEnough || evict?.length !== 0) model.preload = undefined;
      if (!model.preload || inState('loading') >= PRELOADS.atOnce) return;
    }
    if (!evict || !this.areFree(evict.map((each) => each.model))) return;
    this.load(model, evict);
    choice.state = 'loading';
    for (const each of evict) each.state = 'absent';
  }
}
