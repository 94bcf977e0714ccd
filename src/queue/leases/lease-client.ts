import type { Worker } from 'bullmq';
import type { Target } from '../../core/job.ts';
import { limits } from '../../core/limits.ts';
import type { Demand } from '../../core/placement.ts';
import { manualWorker } from '../redis/bullmq.ts';
import type { RedisLink } from '../redis/link.ts';
import surveySource from './poll-demand.lua';
import { type LuaList, listOf, Script } from '../scripts/script.ts';
import { Turn } from './lease.ts';

/** Whether a worker has a target loaded, could load it, or cannot serve it. */
export type Standing = 'resident' | 'able' | 'unable';
export type Standings = Partial<Record<Target, Standing>>;

const survey = new Script<{ worker: string; presenceMs: number; standings: Standings }, LuaList<Demand>>(
  surveySource,
);

/** The sweep has long since returned a dead turn's jobs; BullMQ's check only recycles the turn itself. */
const STALL_CHECK_MS = 30_000;

/** Where one worker learns what is waiting, and takes turns. It listens on one connection for all targets. */
export class TurnDesk {
  readonly #workers = new Map<Target, Worker>();
  readonly #turns = new Map<string, Turn>();
  #turnsTaken = 0;

  /** `onOffer` has no target after a gap in the subscription, when anything may have been missed. */
  constructor(
    readonly link: RedisLink,
    readonly workerId: string,
    onOffer: (target?: Target) => void,
  ) {
    // BullMQ's own timer would wait for ever on a call that a dropped connection swallowed.
    setInterval(() => {
      for (const worker of this.#workers.values()) {
        link.connection.call(() => worker.getBackend().moveStalledJobsToWait()).catch(() => {});
      }
    }, STALL_CHECK_MS).unref();
    link.subscribe(link.keys.offers, {
      onMessage: (target) => onOffer(target.toString() as Target),
      onGap: onOffer,
    });
    link.subscribe(link.keys.worker(workerId), {
      onMessage: (message) => {
        const [verb, token = '', id = ''] = message.toString().split(' ');
        const listener = this.#turns.get(token)?.listener;
        if (verb === 'drop') listener?.onDrop(id);
        else listener?.onWake();
      },
      onGap: () => {
        for (const turn of this.#turns.values()) turn.listener?.onWake();
      },
    });
  }

  /** Call it at least once a tick: a worker that does not is offered nothing. */
  async survey(standings: Standings): Promise<Demand[]> {
    const { result } = await this.link.run(survey, {
      worker: this.workerId,
      presenceMs: limits.presenceMs,
      standings,
    });
    return listOf(result);
  }

  /** Null if another worker was quicker. */
  async take(target: Target): Promise<Turn | null> {
    const token = `${this.workerId}/${++this.#turnsTaken}`;
    const bullJob = await this.link.connection.call(() =>
      this.#worker(target).getNextJob(token, { block: false }),
    );
    if (!bullJob) return null;
    const turn = new Turn(this.link, target, token, bullJob, () => this.#turns.delete(token));
    this.#turns.set(token, turn);
    return turn;
  }

  #worker(target: Target): Worker {
    let worker = this.#workers.get(target);
    if (!worker) {
      worker = manualWorker(this.link, target, { stalledInterval: STALL_CHECK_MS });
      this.#workers.set(target, worker);
    }
    return worker;
  }
}
