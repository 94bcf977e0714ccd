// A host's children: a consumer for each slice, the relay and the webhook sender.
import { isDeepStrictEqual } from 'node:util';
import type { DeathReport, SliceStatus } from '../../src/core/catalogue.ts';
import type { Config, Environment } from '../../src/core/config/config.ts';
import { ANONYMOUS } from '../../src/core/config/keys.ts';
import type { SlicePlan } from '../../src/core/resolved-model.ts';
import type {
  AssignModels,
  ConsumerStart,
  ModelReport,
  RelayStart,
  SliceReport,
  Start,
  ToSupervisor,
  WebhooksStart,
} from '../process/messages.ts';
import { type ChildOptions, SupervisedChild } from './child.ts';

export interface ChildPoolOptions {
  config: Config;
  plans: SlicePlan[];
  environment: Environment;
  common: Omit<Start, 'workerId'>;
  onMessage(message: ToSupervisor): void;
  onExit: ChildOptions['onExit'];
  onDirectSocket: ChildOptions['onDirectSocket'];
}

interface Slice {
  plan: SlicePlan;
  consumer: SupervisedChild;
  report?: SliceReport;
}

function signingSecrets({ keys, webhooks }: Config): Record<string, string[]> {
  const byKey = Object.entries(keys).map(([name, key]) => [name, key.webhook_secrets] as const);
  const all = [[ANONYMOUS, webhooks.secrets] as const, ...byKey];
  return Object.fromEntries(all.filter(([, secrets]) => secrets.length > 0));
}

export class ChildPool {
  readonly signsFor: string[];
  #slices: Slice[] = [];
  #assignment?: AssignModels;
  #sender?: SupervisedChild;
  #relay?: { child: SupervisedChild; upstreams: Config['upstreams'] };
  /** Relays that were replaced, and are finishing their calls. */
  readonly #retiring = new Set<SupervisedChild>();

  constructor(readonly options: ChildPoolOptions) {
    this.signsFor = Object.keys(signingSecrets(options.config));
  }

  get liveUpstreams(): string[] {
    return this.#relay?.child.live ? Object.keys(this.#relay.upstreams) : [];
  }

  /** Why nothing can be served, if every consumer keeps dying. */
  get outage(): DeathReport | undefined {
    const deaths = this.#slices.map(({ consumer }) => consumer.crashLoop);
    return deaths.every(Boolean) ? deaths[0] : undefined;
  }

  get sliceStatuses(): SliceStatus[] {
    return this.#slices.map(({ plan: { id, cores, pinned, devices }, consumer: { pid, live }, report }) => {
      const resident = Object.entries(report?.models ?? {}).filter(([, { state }]) => state === 'ready');
      return {
        id,
        pid,
        cores,
        pinned,
        devices,
        live,
        models: resident.map(([name]) => name),
        busy: report?.busy ?? 0,
        recent: report?.recent ?? {},
      };
    });
  }

  modelReportsOf(name: string): ModelReport[] {
    return this.#slices.flatMap(({ consumer, report }) =>
      consumer.live && report && Object.hasOwn(report.models, name) ? (report.models[name] ?? []) : [],
    );
  }

  /** Consumers start with the first call, so a host with no models has none. */
  assign(assignment: AssignModels): void {
    if (isDeepStrictEqual(assignment, this.#assignment)) return;
    this.#assignment = assignment;
    for (const { consumer } of this.#slices) consumer.send(assignment);
    if (this.#slices.length === 0) this.#slices = this.options.plans.map((plan) => this.#startSlice(plan));
  }

  startWebhookWorker(): void {
    const { config } = this.options;
    const settings = { webhooks: config.webhooks, secrets: signingSecrets(config) };
    this.#sender ??= this.#start<WebhooksStart>('webhooks', settings);
  }

  relayTo(upstreams: Config['upstreams']): void {
    if (isDeepStrictEqual(upstreams, this.#relay?.upstreams ?? {})) return;
    const old = this.#relay?.child;
    const timeouts = Object.values(this.#relay?.upstreams ?? {}).map(({ timeout }) => timeout);
    const any = Object.keys(upstreams).length > 0;
    this.#relay = any ? { child: this.#start<RelayStart>('relay', { upstreams }), upstreams } : undefined;
    if (!old) return;
    this.#retiring.add(old);
    // A reload must not cut a call short.
    const graceMs = Math.max(...timeouts) + this.options.config.server.shutdown_grace;
    void old.stop(graceMs).then(() => this.#retiring.delete(old));
  }

  /** Only consumers speak while Redis is away. */
  checkSilence(reachesRedis: boolean): void {
    for (const { consumer } of this.#slices) consumer.expectWord();
    if (reachesRedis) for (const child of [this.#sender, this.#relay?.child]) child?.expectWord();
  }

  async stop(graceMs: number): Promise<void> {
    const consumers = this.#slices.map(({ consumer }) => consumer);
    const children = [...consumers, this.#relay?.child, ...this.#retiring, this.#sender];
    await Promise.all(children.map((child) => child?.stop(graceMs)));
  }

  #start<S extends Start>(program: ChildOptions['program'], own: Omit<S, keyof Start>): SupervisedChild {
    const { environment, common, onMessage, onExit } = this.options;
    const greeting = (workerId: string): [Start] => [{ ...common, ...own, workerId }];
    return new SupervisedChild({ program, environment, greeting, onMessage, onExit });
  }

  #startSlice(plan: SlicePlan): Slice {
    const { config, environment, common, onMessage, onExit, onDirectSocket } = this.options;
    const consumer = new SupervisedChild({
      program: 'consumer',
      slice: plan,
      environment,
      onDirectSocket,
      greeting: (workerId) => {
        const start: ConsumerStart = {
          ...common,
          workerId,
          slice: plan,
          allow: config.webhooks.allow,
          direct: Boolean(onDirectSocket),
        };
        return this.#assignment ? [start, this.#assignment] : [start];
      },
      onMessage(message) {
        if (message.type === 'slice') slice.report = message;
        onMessage(message);
      },
      onExit(workerId, report) {
        slice.report = undefined;
        onExit(workerId, report);
      },
    });
    const slice: Slice = { plan, consumer };
    return slice;
  }
}
