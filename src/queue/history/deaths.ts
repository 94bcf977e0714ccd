import type { DeathReport } from '../../core/catalogue.ts';
import type { RepeatedDeath } from '../../core/history.ts';
import { deathCounter } from '../../core/metrics/counters.ts';
import type { RedisLink } from '../redis/link.ts';
import { Script } from '../scripts/script.ts';
import deathsSource from './deaths.lua';

/** A report is up to 16 kB, and each reading of the status has them all. */
const BOUNDS = { kept: 30, keepMs: 7 * 24 * 3600_000 };

interface Entry {
  id: string;
  count: number;
  firstAt: number;
  /** JSON, which Lua would not encode again as it was. */
  report: string;
}
type Unwritten = Entry & { kind: string; counter: string };

const write = new Script<{ deaths: Unwritten[] } & typeof BOUNDS, true>(deathsSource);

/** Deaths are alike if they differ only in their slice, their output, and figures such as peak memory. */
const kindOf = ({ process, model, phase, exitCode, signal, cause }: DeathReport): string =>
  JSON.stringify([process, model, phase, exitCode, signal, cause.replace(/[\d.]+( [KMGT]?i?B)?/g, '#')]);

/** Holds reports until Redis has them, since Redis may be what died. */
export class DeathLog {
  readonly #unwritten = new Map<string, Unwritten>();

  constructor(readonly link: RedisLink) {}

  add(report: DeathReport): void {
    const kind = kindOf(report);
    const { id = crypto.randomUUID(), count = 0, firstAt = report.at } = this.#unwritten.get(kind) ?? {};
    const entry = { id, count: count + 1, firstAt, report: JSON.stringify(report) };
    this.#unwritten.set(kind, { ...entry, kind, counter: deathCounter(report) });
    for (const oldest of [...this.#unwritten.keys()].slice(0, -BOUNDS.kept)) this.#unwritten.delete(oldest);
  }

  async flush(): Promise<void> {
    const deaths = [...this.#unwritten.values()];
    if (deaths.length === 0) return;
    await this.link.run(write, { deaths, ...BOUNDS });
    for (const { kind, count } of deaths) {
      const now = this.#unwritten.get(kind);
      if (now && now.count > count)
        this.#unwritten.set(kind, { ...now, id: crypto.randomUUID(), count: now.count - count });
      else this.#unwritten.delete(kind);
    }
  }
}

export async function readDeaths({ connection, keys }: RedisLink): Promise<RepeatedDeath[]> {
  const texts = await connection.call((client) => client.hvals(keys.deaths));
  return texts
    .map((text): RepeatedDeath => {
      const { count, firstAt, report }: Entry = JSON.parse(text);
      return { ...JSON.parse(report), count, firstAt };
    })
    .filter(({ at }) => at > Date.now() - BOUNDS.keepMs)
    .sort((a, b) => b.at - a.at);
}
