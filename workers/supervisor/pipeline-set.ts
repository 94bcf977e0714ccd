// A host's pipelines: compiles them, keeps their worker running, and says how each stands. A new version
// replaces the old one only once it has loaded.
import { createHash } from 'node:crypto';
import { dirname } from 'node:path';
import { isDeepStrictEqual } from 'node:util';
import { sha256Hex } from '../../src/core/bytes.ts';
import type { Health, HostModel, ModelEntry } from '../../src/core/catalogue.ts';
import type { PipelineSettings } from '../../src/core/config/pipelines.ts';
import { messageOf } from '../../src/core/errors.ts';
import { type Target, versionTarget } from '../../src/core/job.ts';
import { stringifyJson } from '../../src/core/json.ts';
import { limits } from '../../src/core/limits.ts';
import type { Log } from '../../src/core/log.ts';
import { publicMessage } from '../engine/failures.ts';
import { compile } from '../hooks/module.ts';
import type { AssignPipelines, PipelineLoaded, PipelineVersion } from '../process/messages.ts';
import type { SupervisedChild } from './child.ts';

/** `at` is when it began to serve or, once it has been replaced, when it was last needed. */
type Loaded = PipelineVersion & { loadMs: number; at: number };

interface Standing {
  settings: PipelineSettings;
  isCompiling?: boolean;
  candidate?: PipelineVersion;
  serving?: Loaded;
  /** Kept for the jobs that name them. */
  replaced: Loaded[];
  error?: string;
}

export interface PipelineSetOptions {
  log: Log;
  startWorker(assignment: () => AssignPipelines): SupervisedChild;
  graceMs: number;
  onChange(): void;
}

/** Whatever kept a pipeline from loading, such as a database that it connects to, may have come back. */
const RETRY_MS = 10_000;

const termsOf = ({ reserve, max_steps }: PipelineSettings) => ({
  reserveBytes: reserve,
  stepsMax: max_steps,
});

function entryOf({ name, version, settings, loadMs }: Loaded): ModelEntry {
  const signature = { inputs: [], outputs: [] };
  const facts = {
    task: 'custom',
    signature,
    example: settings.example ?? null,
    maxBatch: 1,
    loadMs,
  } as const;
  return { name, version, task: 'custom', facts, pipeline: termsOf(settings) };
}

export class PipelineSet {
  #standings = new Map<string, Standing>();
  #worker?: SupervisedChild;
  #compiling = Promise.resolve();
  #compiledCount = 0;
  #isStopped = false;

  constructor(readonly options: PipelineSetOptions) {}

  get worker(): SupervisedChild | undefined {
    return this.#worker;
  }

  get isSettled(): boolean {
    return [...this.#standings.values()].every(({ isCompiling, candidate }) => !isCompiling && !candidate);
  }

  /** Reads every source again. */
  resolve(pipelines: Record<string, PipelineSettings>): void {
    const before = this.#standings;
    this.#standings = new Map();
    for (const [name, settings] of Object.entries(pipelines)) {
      const { serving, replaced = [] } = before.get(name) ?? {};
      this.#standings.set(name, { settings, serving, replaced, isCompiling: true });
    }
    for (const [name, standing] of this.#standings) this.#compileSoon(name, standing);
    this.#assign();
  }

  hear({ id, error, loadMs }: PipelineLoaded): void {
    for (const [name, standing] of this.#standings) {
      const { candidate, serving, replaced } = standing;
      if (candidate?.id !== id && !(error && serving?.id === id)) continue;
      if (serving?.id === id) standing.serving = undefined;
      else standing.candidate = undefined;
      if (error) this.#refuse(name, standing, error);
      else if (candidate) {
        const at = Date.now();
        const older = [...replaced, ...(serving ? [{ ...serving, at }] : [])];
        standing.replaced = older.filter(({ version }) => version !== candidate.version);
        standing.serving = { ...candidate, loadMs, at };
        standing.error = undefined;
      }
      this.#assign();
    }
  }

  /** Drops the replaced versions that have had no jobs for longer than a gateway's catalogue lasts. */
  keepVersions(busy: Target[]): void {
    for (const standing of this.#standings.values()) {
      const { replaced } = standing;
      for (const each of replaced)
        if (busy.includes(versionTarget(each.name, each.version))) each.at = Date.now();
      standing.replaced = replaced.filter(({ at }) => Date.now() - at < limits.presenceMs);
      if (standing.replaced.length < replaced.length) this.#assign();
    }
  }

  /** Until one has loaded, its entry in the `lasting` catalogue stands. */
  describe(lasting: ReadonlyMap<string, ModelEntry>) {
    const live = this.#workerHealth;
    return [...this.#standings].map(([name, { settings, serving, replaced, error }]) => {
      const health: HostModel = serving
        ? {
            state: live.state,
            error: live.error ?? error,
            serving: { version: serving.version, since: serving.at, isProven: true },
            others: Object.fromEntries(replaced.map(({ version }) => [version, live])),
          }
        : error
          ? { state: 'failed', error }
          : { ...live, state: live.state === 'ready' ? 'loading' : live.state };
      const version =
        lasting.get(name)?.version ?? createHash('sha256').update(`provisional ${name}`).digest('hex');
      const entry: ModelEntry = serving
        ? entryOf(serving)
        : { name, version, task: 'custom', pipeline: termsOf(settings) };
      return { name, health, entry, versions: [...(serving ? [serving] : []), ...replaced].map(entryOf) };
    });
  }

  async stop(graceMs: number): Promise<void> {
    this.#isStopped = true;
    await this.#worker?.stop(graceMs);
  }

  get #workerHealth(): Health {
    const death = this.#worker?.crashLoop;
    if (death) return { state: 'failed', error: `${death.cause} ${death.fix}` };
    if (!this.#worker?.isSilent) return { state: this.#worker?.live ? 'ready' : 'loading' };
    return { state: 'offline', error: 'The pipeline worker is silent: it is frozen, or cannot reach Redis.' };
  }

  get #assignment(): AssignPipelines {
    const standings = [...this.#standings.values()];
    return {
      type: 'pipelines',
      serving: standings.flatMap(({ serving }) => serving ?? []),
      replaced: standings.flatMap(({ replaced }) => replaced),
      candidates: standings.flatMap(({ candidate }) => candidate ?? []),
    };
  }

  async #compile(name: string, standing: Standing): Promise<void> {
    const { settings, serving } = standing;
    try {
      const compiled = await compile(settings.source);
      // Without its folder, so that hosts agree.
      const script = compiled.script.replaceAll(dirname(settings.source), '');
      const version = await sha256Hex(stringifyJson([name, script, settings.options]));
      if (version !== serving?.version || !isDeepStrictEqual(settings, serving.settings))
        standing.candidate = { id: ++this.#compiledCount, name, version, settings, compiled };
    } catch (error) {
      this.#refuse(
        name,
        standing,
        `The pipeline "${name}" did not compile: ${publicMessage(messageOf(error))}`,
      );
    }
    standing.isCompiling = false;
    this.#assign();
  }

  /** One at a time, since they share esbuild's process. */
  #compileSoon(name: string, standing: Standing): void {
    this.#compiling = this.#compiling.then(() => this.#compile(name, standing));
  }

  #refuse(name: string, standing: Standing, error: string): void {
    if (error !== standing.error) this.options.log.error({}, error);
    standing.error = error;
    setTimeout(() => {
      const isDown = this.#standings.get(name) === standing && !standing.serving && !standing.candidate;
      if (isDown && !this.#isStopped) this.#compileSoon(name, standing);
    }, RETRY_MS).unref();
  }

  /** The worker runs only while there are pipelines. */
  #assign(): void {
    if (this.#isStopped) return;
    const { startWorker, graceMs, onChange } = this.options;
    if (this.#standings.size === 0) {
      void this.#worker?.stop(graceMs);
      this.#worker = undefined;
      return;
    }
    if (this.#worker) this.#worker.send(this.#assignment);
    else this.#worker = startWorker(() => this.#assignment);
    onChange();
  }
}
