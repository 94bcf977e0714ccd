// Fetches and reads each model's files, again after every reload or overwrite, and tries until it succeeds.
import { setTimeout as delay } from 'node:timers/promises';
import { isDeepStrictEqual } from 'node:util';
import { backoffMs } from '../../src/core/backoff.ts';
import type { ModelSettings } from '../../src/core/config/models.ts';
import { messageOf } from '../../src/core/errors.ts';
import { publicMessage } from '../engine/failures.ts';
import { resolveModel } from '../models/sources/resolve.ts';
import type { ResolveOptions } from '../models/sources/source.ts';
import type { AssignModels, SliceReport } from '../process/messages.ts';
import { filesChanged } from './file-watch.ts';
import { afterReport, type ModelAssignment } from './model-assignment.ts';
import { currentSource } from './model-list.ts';

const RETRY_MS = { first: 1000, max: 30_000 };

export class ModelResolver {
  #byName = new Map<string, ModelAssignment>();
  #reading = new AbortController();

  constructor(
    readonly options: Omit<ResolveOptions, 'signal'>,
    readonly onChange: () => void,
  ) {}

  /** Their errors reach callers, so only the log has the folders in them. */
  get assignments(): ModelAssignment[] {
    return [...this.#byName.values()].map((assignment) =>
      assignment.error ? { ...assignment, error: publicMessage(assignment.error) } : assignment,
    );
  }

  get message(): AssignModels {
    const broken = this.assignments.flatMap(({ name, assigned, error }) =>
      error && !assigned ? [[name, error]] : [],
    );
    const models = this.assignments.flatMap(({ assigned }) => assigned ?? []);
    return { type: 'models', models, broken: Object.fromEntries(broken) };
  }

  /** Each model goes on as it was until its new files have been read. */
  resolve(models: Map<string, ModelSettings>): void {
    this.close();
    this.#reading = new AbortController();
    this.#byName = new Map([...models.keys()].map((name) => [name, this.#byName.get(name) ?? { name }]));
    for (const [name, settings] of models) void this.#read(name, settings, this.#reading.signal);
    this.onChange();
  }

  hear({ models }: SliceReport): void {
    for (const [name, report] of Object.entries(models))
      this.#change(name, (assignment) => afterReport(assignment, report));
  }

  close(): void {
    this.#reading.abort();
  }

  #change(name: string, next: (assignment: ModelAssignment) => ModelAssignment): void {
    const before = this.#byName.get(name);
    const after = before && next(before);
    if (!after || isDeepStrictEqual(before, after)) return;
    this.#byName.set(name, after);
    if (after.error && after.error !== before.error) {
      const outcome = after.assigned ? `"${name}" keeps its old version` : `"${name}" cannot be served`;
      this.options.log.error({ model: name }, `${outcome}. ${after.error}`);
    }
    this.onChange();
  }

  #derivedGraphs(name: string): string[] {
    const { assigned, proven } = this.#byName.get(name) ?? {};
    return [assigned, proven?.model].flatMap((model) => model?.derived?.path ?? []);
  }

  async #read(name: string, settings: ModelSettings, signal: AbortSignal): Promise<void> {
    let failures = 0;
    while (!signal.aborted) {
      try {
        const source = currentSource(settings.source);
        const options = { ...this.options, signal, inUse: this.#derivedGraphs(name) };
        const assigned = await resolveModel(name, { ...settings, source }, options);
        if (!signal.aborted)
          this.#change(name, (assignment) => ({ ...assignment, assigned, error: undefined }));
        failures = 0;
        if (source.startsWith('hf:')) return;
        await filesChanged(assigned, signal);
        this.options.log.info({ model: name }, `The files of "${name}" have changed. Reading them again.`);
      } catch (error) {
        if (!signal.aborted) this.#change(name, (assignment) => ({ ...assignment, error: messageOf(error) }));
        await delay(backoffMs(++failures, RETRY_MS.first, RETRY_MS.max), undefined, { signal }).catch(
          () => {},
        );
      }
    }
  }
}
