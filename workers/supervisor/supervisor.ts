// One host's workers. It holds no job, so its own death loses nothing: the children end with it,
// and their leases lapse.
import type { Duplex } from 'node:stream';
import { isDeepStrictEqual } from 'node:util';
import type { DeathReport, ModelEntry } from '../../src/core/catalogue.ts';
import type { Config, Environment } from '../../src/core/config/config.ts';
import { messageOf } from '../../src/core/errors.ts';
import { limits } from '../../src/core/limits.ts';
import type { Log } from '../../src/core/log.ts';
import { deathCounter } from '../../src/core/metrics/counters.ts';
import { HostRegistry, type Publication } from '../../src/queue/catalogue/host-registry.ts';
import { connectRedis, type RedisLink } from '../../src/queue/redis/link.ts';
import { onFirstDelivery } from '../../src/queue/webhooks/first-delivery.ts';
import { showDownloads } from '../models/sources/progress.ts';
import type { LogSettings } from '../process/log.ts';
import type { ToSupervisor } from '../process/messages.ts';
import { ChildPool } from './child-pool.ts';
import type { Host } from './host.ts';
import { entryOf, healthOf, type ModelAssignment } from './model-assignment.ts';
import { listModels } from './model-list.ts';
import { ModelResolver } from './model-resolver.ts';
import { Publisher } from './publisher.ts';

export interface SupervisorOptions {
  host: Host;
  config: Config;
  redisUrl: string;
  /** Reads the settings again. */
  reread(): Config;
  environment: Environment;
  logSettings: LogSettings;
  log: Log;
  /** Set where a gateway in this process takes the direct path. */
  onDirectSocket?(socket: Duplex): void;
  onPublished?(publication: Publication): void;
}

const DEATHS_KEPT = 20;
const READ_ONLY_AT_START = ['server', 'redis', 'queue', 'slices', 'keys', 'webhooks'] as const;
/** Kept back from the children's grace, to hand back the leases of any that had to be killed. */
const HAND_BACK_MS = 500;

export class Supervisor {
  readonly #link: RedisLink;
  readonly #registry: HostRegistry;
  readonly #publisher: Publisher;
  readonly #resolver: ModelResolver;
  readonly #children: ChildPool;
  readonly #ticker: NodeJS.Timeout;
  readonly #revocations = new Set<Promise<unknown>>();
  #config: Config;
  #deaths: DeathReport[] = [];
  #hasModels = false;
  #stopping = false;

  constructor(readonly options: SupervisorOptions) {
    const { host, config, environment, log, onPublished } = options;
    const redis = { ...config.redis, url: options.redisUrl };
    this.#config = config;
    this.#link = connectRedis(redis, log);
    this.#registry = new HostRegistry(this.#link);

    this.#publisher = new Publisher({
      registry: this.#registry,
      log,
      borrows: () => this.#resolver.assignments.some(({ proven }) => !proven),
      describe: (lasting) => this.#describe(lasting),
      onPublished,
    });
    this.#resolver = new ModelResolver(
      {
        environment,
        log,
        dataDir: config.redis.data_dir,
        provider: config.slices.provider,
        onProgress: showDownloads(process.stderr),
      },
      () => this.#assign(),
    );
    this.#children = new ChildPool({
      config,
      plans: host.slices,
      environment,
      common: { type: 'start', redis, queue: config.queue, log: options.logSettings },
      onDirectSocket: options.onDirectSocket,
      onMessage: (message) => this.#hear(message),
      onExit: (workerId, report) => this.#afterExit(workerId, report),
    });

    this.#children.relayTo(config.upstreams);
    this.#resolver.resolve(host.models);
    this.#registry.onReload(() => this.reload());
    onFirstDelivery(this.#link, () => {
      if (!this.#stopping) this.#children.startWebhookWorker();
    });
    this.#registry.startSweeping();
    this.#ticker = setInterval(() => {
      this.#children.checkSilence(this.#publisher.reachesRedis);
      this.#publisher.publish('always');
    }, limits.tickMs);
  }

  /** Takes up changes to models and upstreams. Settings with a mistake in them change nothing. */
  reload(): void {
    const { log, reread, config: first } = this.options;
    if (this.#stopping) return;
    try {
      const config = reread();
      const models = listModels(config);
      this.#config = config;
      this.#children.relayTo(config.upstreams);
      this.#resolver.resolve(models);
      log.info({}, 'Reloaded the settings, and reading the models again.');
      const unapplied = READ_ONLY_AT_START.filter(
        (section) => !isDeepStrictEqual(first[section], config[section]),
      );
      if (unapplied.length > 0) log.warn({}, `Changes to [${unapplied.join('], [')}] need a restart.`);
    } catch (error) {
      log.error({}, `The reload was refused, and nothing has changed. ${messageOf(error)}`);
    }
  }

  /** Running batches finish, and every other job goes back to its lane. */
  async stop(graceMs: number): Promise<void> {
    this.#stopping = true;
    clearInterval(this.#ticker);
    this.#resolver.close();
    // If Redis is away, the status and the leases lapse by themselves.
    const withdrawn = this.#publisher.close().then(() => this.#registry.withdraw(this.options.host.id));
    await Promise.allSettled([withdrawn, this.#children.stop(Math.max(graceMs / 2, graceMs - HAND_BACK_MS))]);
    await Promise.all(this.#revocations);
    await this.#registry.close();
    await this.#link.close();
  }

  #assign(): void {
    this.#hasModels ||= this.#resolver.assignments.length > 0;
    if (this.#hasModels && !this.#stopping) this.#children.assign(this.#resolver.message);
    this.#publisher.publish('if changed');
  }

  #hear(message: ToSupervisor): void {
    if (message.type === 'slice') this.#resolver.hear(message);
    if (message.type === 'death') this.#remember(message.report);
    this.#publisher.publish('if changed');
  }

  #afterExit(workerId: string, report?: DeathReport): void {
    const revoked = this.#registry.revoke(workerId).catch(() => {});
    this.#revocations.add(revoked);
    void revoked.then(() => this.#revocations.delete(revoked));
    if (!report) return;
    // Its last lines have just been passed on to the log.
    const { cause, fix, stderr: _, ...facts } = report;
    this.options.log.error(facts, `${cause} ${fix}`);
    this.#remember(report);
    this.#publisher.publish('if changed');
  }

  #remember(report: DeathReport): void {
    this.#deaths = [report, ...this.#deaths].slice(0, DEATHS_KEPT);
    this.#registry.counters.add(deathCounter(report), 1);
  }

  #describe(lasting: ModelEntry[]): Publication {
    const children = this.#children;
    const { assignments } = this.#resolver;
    const { host } = this.options;
    const outage = children.outage && `${children.outage.cause} ${children.outage.fix}`;
    const healthOfModel = (assignment: ModelAssignment) =>
      healthOf(assignment, children.modelReportsOf(assignment.name), outage);
    const lastingByName = new Map(lasting.map((entry) => [entry.name, entry]));
    return {
      publisher: host.publisher,
      host: {
        id: host.id,
        slices: children.sliceStatuses,
        models: Object.fromEntries(
          assignments.map((assignment) => [assignment.name, healthOfModel(assignment)]),
        ),
        upstreams: children.liveUpstreams,
        signsFor: children.signsFor,
        deaths: this.#deaths,
      },
      models: assignments.map((assignment) =>
        entryOf(assignment, healthOfModel(assignment).state, lastingByName.get(assignment.name)),
      ),
      upstreams: Object.entries(this.#config.upstreams).map(([name, { limits, concurrency }]) => ({
        name,
        limits,
        concurrency,
      })),
    };
  }
}
