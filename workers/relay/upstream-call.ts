// One claimed job, from its permit to its outcome.
import { causeOf } from '../../src/core/errors.ts';
import { isEncoded, isEventStream } from '../../src/core/relay/headers.ts';
import type { UpstreamQuota } from '../../src/core/relay/hints.ts';
import {
  type Chunk,
  decodeMessage,
  encodeMessage,
  type ReplyHead,
  type UpstreamRequest,
} from '../../src/core/relay/message.ts';
import type { Cost } from '../../src/core/relay/pacing.ts';
import { isRepeatable, type SendResult, signOf, stepAfter, type Tally } from '../../src/core/relay/retry.ts';
import { costOf } from '../../src/core/relay/tokens.ts';
import { leastCostOf } from '../../src/core/relay/vendors/forecast.ts';
import { type Reading, readQuotas, readReply } from '../../src/core/relay/vendors/reading.ts';
import { formatDuration } from '../../src/core/text.ts';
import type { ClaimedJob, JobOutcome } from '../../src/queue/leases/lease.ts';
import type { Applicant, Permit, PermitReport, Permits } from '../../src/queue/relay/permits.ts';
import type { UpstreamConnection } from './connection.ts';
import { headOf, inspect, readBody } from './receive.ts';
import type { Upstream } from './upstream.ts';

const NOTHING: Cost = { ...costOf(0, 0), requests: 0 };
/** Error replies are small. One that is not goes unkept, unless it is the last. */
const KEPT_REPLY_BYTES_MAX = 256 * 1024;

export class UpstreamCall {
  readonly applicant: Applicant;
  /** Permits that ran out before the call could be written. */
  lapses = 0;
  readonly #call: UpstreamRequest;
  readonly #abort = new AbortController();
  #connection: UpstreamConnection | undefined;
  #abandoned = false;
  #streamed = false;
  #reading: Reading | undefined;
  #quotas: UpstreamQuota[] = [];

  constructor(
    readonly job: ClaimedJob,
    readonly upstream: Upstream,
    readonly permits: Permits,
  ) {
    this.#call = decodeMessage<UpstreamRequest>(job.payload);
    const { cost, method } = this.#call;
    this.applicant = { id: job.id, cost, repeatable: isRepeatable(method, upstream.settings) };
  }

  get leastCost(): Cost {
    return leastCostOf(this.#call);
  }

  /** For a permit, at the cost that the replies so far make likely. */
  apply(): Applicant {
    this.applicant.cost = this.upstream.forecast.costOf(this.#call, this.upstream.limits, Date.now());
    return this.applicant;
  }

  /** Closes its connection. Nobody wants its outcome any more. */
  abandon(): void {
    this.#abandoned = true;
    this.#abort.abort();
  }

  /** `lapsesAt` is on `performance.now()`. After a lapse it needs another permit, and keeps its connection. */
  async run(permit: Permit, lapsesAt: number): Promise<JobOutcome | 'lapsed' | 'abandoned'> {
    const startedAt = performance.now();
    const result = await this.#attempt(lapsesAt);
    const closing = { id: this.job.id, permit, reserved: this.applicant.cost, quotas: this.#quotas };
    if (!result) {
      this.lapses++;
      await this.#close({ ...closing, used: NOTHING });
      return this.#abandoned ? 'abandoned' : 'lapsed';
    }
    const sign = signOf(result);
    const { charged = this.applicant.cost, usage } = this.#reading ?? {};
    const used = result.kind === 'unreachable' ? costOf(0, 0) : charged;
    if (this.#abandoned) {
      await this.#close({ ...closing, used });
      return 'abandoned';
    }

    const runMs = performance.now() - startedAt;
    const reply = result.kind === 'reply' ? encodeMessage(result.reply) : undefined;
    const outcome = this.#outcomeOf(result, reply, runMs, permit.at + runMs);
    const askedMs = result.kind === 'reply' && sign !== 'answered' ? result.retryAfterMs : undefined;
    const pauseMs = askedMs && Math.min(askedMs, this.upstream.settings.max_pause);
    const keeps = outcome.state === 'queued' && reply && reply.length <= KEPT_REPLY_BYTES_MAX;
    if (sign === 'refused') this.upstream.count('refusals');
    if (outcome.state === 'queued') this.upstream.count('retries');
    if (usage) this.upstream.count('tokens', usage.input + usage.output);
    await this.#close({ ...closing, used, sign, pauseMs }, keeps ? reply : undefined);
    return outcome;
  }

  /** If Redis misses this, the reservation stands and the next permit frees the call's place. */
  #close(report: PermitReport, lastReply?: Uint8Array): Promise<void> {
    return this.permits.close(report, lastReply).catch(() => {});
  }

  /** Null if the permit lapsed first. */
  async #attempt(lapsesAt: number): Promise<SendResult | null> {
    try {
      if (!this.#connection?.isOpen())
        this.#connection = await this.upstream.dial(this.#call, this.#abort.signal);
    } catch (error) {
      return { kind: 'unreachable', cause: causeOf(error) };
    }
    if (performance.now() > lapsesAt) return null;

    const { timeout } = this.upstream.settings;
    const timer = setTimeout(() => this.#abort.abort(), timeout);
    try {
      return await this.#send(this.#connection);
    } catch (error) {
      const isLate = this.#abort.signal.aborted;
      this.#abort.abort();
      return {
        kind: 'cut',
        cause: isLate ? `its timeout of ${formatDuration(timeout)} passed` : causeOf(error),
      };
    } finally {
      clearTimeout(timer);
    }
  }

  async #send(connection: UpstreamConnection): Promise<SendResult> {
    const { upstream } = this;
    upstream.count('sends');
    const response = await connection.send();
    const head = headOf(response, this.#call.method, upstream);
    const { vendor, limits, settings } = upstream;
    const sent = {
      model: this.#call.model,
      reserved: this.applicant.cost,
      limits,
      maxPauseMs: settings.max_pause,
    };
    this.#quotas = readQuotas(vendor, head, sent, Date.now());
    this.#streamed = await this.#beginStream(head);
    const pass = (body: Uint8Array, offset: number) => this.#pass({ offset, body });
    const body = await readBody(response, upstream, this.#streamed ? pass : undefined);
    // Closing a connection is one way to end a body, so our own closing can look like the end.
    this.#abort.signal.throwIfAborted();
    if (!body) return { kind: 'oversized' };
    const { reply, plain = new Uint8Array() } = await inspect({ ...head, body }, upstream);
    this.#reading = readReply(vendor, { ...head, body: plain }, sent, Date.now());
    const { refusal, waitMs, usage } = this.#reading;
    if (usage) upstream.forecast.learn(this.#call, usage, Date.now());
    return { kind: 'reply', reply, refusal, retryAfterMs: waitMs };
  }

  async #beginStream(head: ReplyHead): Promise<boolean> {
    const { live, method, ownDeadline } = this.#call;
    const isStream = head.status === 200 && method !== 'HEAD' && isEventStream(head.headers);
    if (!live || !isStream || isEncoded(head.headers)) return false;
    const begun = await this.permits.beginStream(this.job.id, ownDeadline).catch(() => false);
    if (begun) await this.#pass({ head, offset: 0, body: new Uint8Array() });
    return begun;
  }

  /** The gateway makes up for a lost chunk from the stored reply. */
  async #pass(chunk: Chunk): Promise<void> {
    const isWanted = await this.permits.lease.stream(this.job.id, encodeMessage(chunk)).catch(() => true);
    if (!isWanted) this.abandon();
  }

  #outcomeOf(result: SendResult, output: Uint8Array | undefined, runMs: number, now: number): JobOutcome {
    const { id, note, deadline = Infinity } = this.job;
    const { name, settings, log } = this.upstream;
    const tally: Tally = note ? JSON.parse(note) : { failures: 0, refusals: 0 };
    const step = stepAfter(result, {
      settings,
      tally,
      repeatable: this.applicant.repeatable,
      streamed: this.#streamed,
      msLeft: deadline - now,
      random: Math.random(),
    });
    if (step.next === 'retry')
      return { id, state: 'queued', delayMs: step.delayMs, note: JSON.stringify(step.tally) };
    const report = { timings: { prepareMs: 0, runMs, finishMs: 0 }, tokens: this.#reading?.usage?.input };
    if (step.next === 'answer') return { id, state: 'succeeded', report, output };
    log.warn({ upstream: name, job: id, code: step.code }, step.error);
    return { id, state: 'failed', report: { ...report, code: step.code, error: step.error }, output };
  }
}
