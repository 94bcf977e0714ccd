// Which splits deserve another round, and which is best. No I/O.
import { type Figures, percentile } from './measure.ts';
import type { Split } from './splits.ts';

export interface Entry {
  split: Split;
  rounds: Figures[];
  /** Why it is out. */
  failure?: string;
}

export interface Standing extends Figures {
  entry: Entry;
  meetsTarget: boolean;
  /** The gap between its fastest and slowest rounds, as a share of its rate. */
  spread: number;
}

/** One round on a shared machine can be off by this much. */
const NOISE = 0.3;

const worthOf = ({ p99, perSecond }: Figures, targetMs: number) => (p99 <= targetMs ? perSecond : -p99);

/** Its figures are those of its median round, or the slower of two. */
function standingOf(entry: Entry, targetMs: number): Standing | undefined {
  const worth = (round: Figures) => worthOf(round, targetMs);
  const median = percentile(entry.rounds.map(worth), 0.499);
  const figures = entry.rounds.find((round) => worth(round) === median);
  if (!figures || entry.failure) return undefined;
  const rates = entry.rounds.map(({ perSecond }) => perSecond);
  const spread = (Math.max(...rates) - Math.min(...rates)) / figures.perSecond;
  return { ...figures, entry, meetsTarget: figures.p99 <= targetMs, spread };
}

/** Best first: those that meet the target by rate, then the others by latency. */
export function rank(entries: Entry[], targetMs = Infinity): Standing[] {
  return entries
    .flatMap((entry) => standingOf(entry, targetMs) ?? [])
    .sort((a, b) => worthOf(b, targetMs) - worthOf(a, targetMs));
}

/** Those that only noise may have put behind. Noise slows a round, so each is judged by its best. */
export function contenders(entries: Entry[], targetMs = Infinity): Entry[] {
  const standings = rank(entries, targetMs);
  const [leader] = standings;
  if (!leader) return [];
  const couldWin = ({ p99, perSecond }: Figures) =>
    p99 <= targetMs
      ? !leader.meetsTarget || perSecond >= leader.perSecond * (1 - NOISE)
      : p99 * (1 - NOISE) <= targetMs;
  return standings
    .map(({ entry }) => entry)
    .filter((entry) => entry === leader.entry || entry.rounds.some(couldWin));
}
