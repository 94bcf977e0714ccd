import { Accumulator } from '../../src/core/accumulator.ts';
import type { DeathReport } from '../../src/core/catalogue.ts';
import { modelTarget, versionTarget } from '../../src/core/job.ts';
import { limits } from '../../src/core/limits.ts';
import { Meter, type TimedJob } from '../../src/core/metrics/meter.ts';
import type { ResolvedModel } from '../../src/core/resolved-model.ts';
import type { Counters } from '../../src/queue/redis/counters.ts';
import type { ToSupervisor } from '../process/messages.ts';
import type { HostedModel } from './hosted-model.ts';

/** What a consumer tells its supervisor, and what it adds to the shared counters. */
export class Reporter {
  readonly #meters = new Map<string, Meter>();
  #models: ReadonlyMap<string, HostedModel> = new Map();
  #aliveAt = Number.NEGATIVE_INFINITY;
  /** Since the last tick. A batch that was running then has had that part of it counted already. */
  #runMs = 0;
  #runningMs = () => 0;
  #runningModel = (): string | undefined => undefined;
  #tickedAt = performance.now();
  #busy = 0;
  readonly #changedMeters = new Accumulator<Set<Meter>>(
    limits.tickMs / 4,
    () => new Set(),
    (meters) => {
      for (const meter of meters) meter.flush((name, by) => this.counters.add(name, by));
      return this.counters.flush();
    },
  );

  constructor(
    readonly tell: (message: ToSupervisor) => void,
    readonly counters: Counters,
  ) {
    setInterval(() => {
      const [now, runningMs] = [performance.now(), this.#runningMs()];
      this.#busy = Math.max(0, Math.min(1, (this.#runMs + runningMs) / (now - this.#tickedAt)));
      [this.#runMs, this.#tickedAt] = [-runningMs, now];
      for (const meter of this.#meters.values()) meter.endTick();
      this.report();
    }, limits.tickMs);
  }

  watch(
    models: ReadonlyMap<string, HostedModel>,
    runningMs: () => number,
    runningModel: () => string | undefined,
  ): void {
    this.#runningModel = runningModel;
    this.#models = models;
    this.#runningMs = runningMs;
  }

  report(): void {
    const models = Object.fromEntries([...this.#models].map(([name, model]) => [name, model.report]));
    const active = [...this.#meters].flatMap(([name, { recent }]) =>
      recent.jobs > 0 ? [[name, recent]] : [],
    );
    const [model, ms] = [this.#runningModel(), this.#runningMs()];
    const batch = model && ms > 0 ? { model, ms } : undefined;
    this.tell({ type: 'slice', models, busy: this.#busy, batch, recent: Object.fromEntries(active) });
  }

  alive(): void {
    if (performance.now() - this.#aliveAt < limits.tickMs / 2) return;
    this.#aliveAt = performance.now();
    this.tell({ type: 'alive' });
  }

  readonly onLoad = (name: string): void => this.counters.add(`loads|${modelTarget(name)}`, 1);

  readonly onDeath = (report: DeathReport): void => this.tell({ type: 'death', report });

  readonly onStaleFiles = (name: string, paths: string[]): void => this.tell({ type: 'files', name, paths });

  onBatch(name: string, { rows, ms }: { rows: number; ms: number }): void {
    this.#runMs += ms;
    if (rows === 0) return;
    this.counters.add(`batches|${modelTarget(name)}`, 1);
    this.counters.add(`rows|${modelTarget(name)}`, rows);
    this.counters.add(`run_ms|${modelTarget(name)}`, ms);
    this.#meter(name).addBatch(rows, ms);
  }

  onSuccess({ name, version }: ResolvedModel, job: TimedJob): void {
    this.#meter(name).addJob(job, version);
  }

  onFailure({ name, version }: ResolvedModel): void {
    this.counters.add(`failed|${versionTarget(name, version)}`, 1);
  }

  async flush(): Promise<void> {
    await this.#changedMeters.flush();
    await this.counters.flush();
  }

  /** What is added to it reaches the shared counters soon. */
  #meter(name: string): Meter {
    let meter = this.#meters.get(name);
    if (!meter) {
      meter = new Meter(modelTarget(name));
      this.#meters.set(name, meter);
    }
    this.#changedMeters.pending.add(meter);
    return meter;
  }
}
