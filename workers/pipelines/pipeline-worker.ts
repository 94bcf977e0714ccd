// The versions of pipelines that this host has been given, and the targets that they serve.
import type { DeathReport } from '../../src/core/catalogue.ts';
import { modelTarget, type Target, versionTarget } from '../../src/core/job.ts';
import { LeasePool } from '../../src/queue/leases/lease-pool.ts';
import type { RedisLink } from '../../src/queue/redis/link.ts';
import type { AssignPipelines, PipelineVersion, ToSupervisor } from '../process/messages.ts';
import { HostedPipeline } from './hosted-pipeline.ts';
import { PipelineLoop } from './pipeline-loop.ts';
import type { Services } from './steps.ts';

export class PipelineWorker {
  /** By `PipelineVersion.id`. */
  readonly #hosted = new Map<number, HostedPipeline>();
  #byTarget = new Map<Target, HostedPipeline>();
  readonly #pool: LeasePool;

  constructor(
    link: RedisLink,
    workerId: string,
    readonly services: Services,
    readonly tell: (message: ToSupervisor) => void,
  ) {
    this.#pool = new LeasePool(link, workerId, {
      targets: () => [...this.#byTarget.keys()],
      loopFor: (lease) => new PipelineLoop(lease, () => this.#byTarget.get(lease.target), services),
      onAlive: () => tell({ type: 'alive' }),
    });
  }

  assign({ serving, replaced, candidates }: AssignPipelines): void {
    const ids = new Set([...serving, ...replaced, ...candidates].map(({ id }) => id));
    for (const [id, hosted] of this.#hosted) if (!ids.has(id) && this.#hosted.delete(id)) hosted.retire();
    for (const pipeline of candidates) this.#host(pipeline);
    this.#byTarget = new Map([
      ...[...replaced, ...serving].map(
        (each) => [versionTarget(each.name, each.version), this.#host(each)] as const,
      ),
      ...serving.map((each) => [modelTarget(each.name), this.#host(each)] as const),
    ]);
    this.#pool.refresh();
  }

  stop(): Promise<void> {
    return this.#pool.stop();
  }

  #host(pipeline: PipelineVersion): HostedPipeline {
    const known = this.#hosted.get(pipeline.id);
    if (known) return known;
    const { log } = this.services;
    const onDeath = (report: DeathReport) => {
      log.warn({ pipeline: pipeline.name }, `${report.cause} ${report.fix}`);
      this.tell({ type: 'death', report });
    };
    const hosted = new HostedPipeline({
      pipeline,
      log,
      onDeath,
      onLoad: (outcome) => this.tell({ type: 'pipeline', id: pipeline.id, ...outcome }),
    });
    this.#hosted.set(pipeline.id, hosted);
    return hosted;
  }
}
