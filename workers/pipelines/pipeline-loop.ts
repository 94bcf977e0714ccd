// A lease on one pipeline.
import type { Claim, ClaimedJob, Lease } from '../../src/queue/leases/lease.ts';
import { LeaseLoop } from '../../src/queue/leases/lease-loop.ts';
import type { HostedPipeline } from './hosted-pipeline.ts';
import { PipelineCall } from './pipeline-call.ts';
import type { Services } from './steps.ts';

/** Small enough for hosts to share a burst. */
const CLAIM_MAX = 64;
/** The inputs in hand, past which jobs stay queued. */
const BYTES_MAX = 256 * 1024 * 1024;

export class PipelineLoop extends LeaseLoop {
  /** Calls that wait for steps leave a worker as free as an idle one. */
  protected readonly isBusy = false;
  readonly #calls = new Map<string, PipelineCall>();

  /** `hosted` gives the version that takes this target's jobs now. */
  constructor(
    lease: Lease,
    readonly hosted: () => HostedPipeline | undefined,
    readonly services: Services,
  ) {
    super(lease);
    this.start();
  }

  /** Nothing is lost by handing a call back, and it might wait for its steps for hours. */
  override close(): void {
    for (const call of this.#calls.values()) call.abort();
    super.close();
  }

  onDrop(id: string): void {
    this.#calls.get(id)?.abort();
  }

  protected get isEmpty(): boolean {
    return this.#calls.size === 0;
  }

  /** A call that waits for another pipeline is not counted, or recursion would leave no room for its own steps. */
  protected rowsWanted(): number {
    const counted = [...this.#calls.values()].filter(({ innerCount }) => innerCount === 0);
    if (counted.reduce((sum, { job }) => sum + job.payload.length, 0) >= BYTES_MAX) return 0;
    const concurrency = this.hosted()?.pipeline.settings.concurrency ?? 0;
    return Math.max(0, Math.min(CLAIM_MAX, concurrency - counted.length));
  }

  protected dueAt(): number {
    return Infinity;
  }

  protected step(): undefined {}

  protected accept({ jobs }: Claim): void {
    const hosted = this.hosted();
    for (const job of jobs) {
      if (hosted && !this.isClosing) void this.#run(job, hosted);
      else this.settle({ id: job.id, state: 'queued' });
    }
  }

  async #run(job: ClaimedJob, hosted: HostedPipeline): Promise<void> {
    const call = new PipelineCall(job, this.services, () => this.wakeup.wake());
    this.#calls.set(job.id, call);
    const outcome = await call.run(hosted.pipeline.version, () => hosted.run(call));
    this.#calls.delete(job.id);
    this.settle(outcome);
  }
}
