import {
  type HistoryRange,
  type HistoryStep,
  type HistoryStore,
  historyRanges,
  type RepeatedDeath,
} from '../../core/history.ts';
import type { Target } from '../../core/job.ts';
import { latencyMs } from '../../core/metrics/histogram.ts';
import type { RedisLink } from '../redis/link.ts';
import { type LuaList, listOf, Script } from '../scripts/script.ts';
import { readDeaths } from './deaths.ts';
import recordSource from './record.lua';
import stepsSource from './steps.lua';

const record = new Script<{ ranges: typeof historyRanges; bounds: string[] }, boolean>(recordSource);
const readSteps = new Script<
  { range: HistoryRange; subjects: string[]; steps: number },
  { now: number; lists: LuaList<number> }
>(stepsSource);

/** Safe to call from any process, at any moment. */
export async function recordHistory(link: RedisLink): Promise<void> {
  await link.run(record, { ranges: historyRanges, bounds: latencyMs.bounds.map(String) });
}

export class RedisHistory implements HistoryStore {
  constructor(readonly link: RedisLink) {}

  async steps(range: HistoryRange, subjects: (Target | '*')[], spanMs?: number): Promise<HistoryStep[][]> {
    const { stepMs, steps: all } = historyRanges[range];
    const steps = spanMs ? Math.ceil(spanMs / stepMs) : all;
    const { result, attached } = await this.link.run(readSteps, { range, subjects, steps });
    return listOf(result.lists).map((index) => {
      const stored: HistoryStep[] = JSON.parse(`[${attached[index]}]`);
      return stored.filter(({ at }) => at > result.now - steps * stepMs);
    });
  }

  deaths(): Promise<RepeatedDeath[]> {
    return readDeaths(this.link);
  }
}
