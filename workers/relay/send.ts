// One call's connection to one endpoint, from dialling to the end of the reply.
import { causeOf } from '../../src/core/errors.ts';
import { isEncoded, isEventStream } from '../../src/core/relay/headers.ts';
import type { UpstreamQuota } from '../../src/core/relay/hints.ts';
import {
  type Chunk,
  encodeMessage,
  type ReplyHead,
  type UpstreamRequest,
} from '../../src/core/relay/message.ts';
import type { SendResult } from '../../src/core/relay/retry.ts';
import { type Reading, readQuotas, readReply, type Sent } from '../../src/core/relay/vendors/reading.ts';
import { formatDuration } from '../../src/core/text.ts';
import type { Permits } from '../../src/queue/relay/permits.ts';
import type { UpstreamConnection } from './connection.ts';
import { headOf, inspect, readBody } from './receive.ts';
import type { Endpoint, Upstream } from './upstream.ts';

export class Send {
  /** Nobody wants its outcome any more. */
  isAbandoned = false;
  /** Part of the reply has gone to the caller. */
  isStreamed = false;
  quotas: UpstreamQuota[] = [];
  reading: Reading | undefined;
  readonly #abort = new AbortController();
  #connection: UpstreamConnection | undefined;

  constructor(
    readonly jobId: string,
    readonly call: UpstreamRequest,
    readonly upstream: Upstream,
    readonly endpoint: Endpoint,
    readonly permits: Permits,
  ) {}

  abandon(): void {
    this.isAbandoned = true;
    this.#abort.abort();
  }

  /** Null if `lapsesAt` came before the call could be written. It then keeps its connection for another try. */
  async attempt(sent: Sent, lapsesAt: number): Promise<SendResult | null> {
    try {
      if (!this.#connection?.isOpen())
        this.#connection = await this.endpoint.dial(this.call, this.#abort.signal);
    } catch (error) {
      return { kind: 'unreachable', cause: causeOf(error) };
    }
    if (performance.now() > lapsesAt) return null;

    const { timeout } = this.upstream.settings;
    const timer = setTimeout(() => this.#abort.abort(), timeout);
    try {
      return await this.#exchange(this.#connection, sent);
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

  async #exchange(connection: UpstreamConnection, sent: Sent): Promise<SendResult> {
    const { upstream, call } = this;
    const endpoint = { ...this.endpoint, credentials: [...this.endpoint.credentials, ...connection.secrets] };
    upstream.count('sends');
    const response = await connection.send();
    const head = headOf(response, call.method, endpoint, upstream);
    this.quotas = readQuotas(upstream.vendor, head, sent, Date.now());
    this.isStreamed = await this.#beginStream(head);
    const pass = (body: Uint8Array, offset: number) => this.#pass({ offset, body });
    const body = await readBody(response, endpoint, this.isStreamed ? pass : undefined);
    // Closing a connection is one way to end a body, so our own closing can look like the end.
    this.#abort.signal.throwIfAborted();
    if (!body) return { kind: 'oversized' };
    const { reply, plain = new Uint8Array() } = await inspect({ ...head, body }, endpoint);
    this.reading = readReply(upstream.vendor, { ...head, body: plain }, sent, Date.now());
    const { refusal, reason, waitMs, usage, lacksUsage } = this.reading;
    if (lacksUsage) {
      upstream.count('unreported');
      upstream.warnOfMissingUsage();
    }
    if (usage) upstream.forecast.learn(call, usage, Date.now());
    return { kind: 'reply', reply, refusal, reason, retryAfterMs: waitMs };
  }

  async #beginStream(head: ReplyHead): Promise<boolean> {
    const { live, method, ownDeadline } = this.call;
    const isStream = head.status === 200 && method !== 'HEAD' && isEventStream(head.headers);
    if (!live || !isStream || isEncoded(head.headers)) return false;
    const begun = await this.permits.beginStream(this.jobId, ownDeadline).catch(() => false);
    if (begun) await this.#pass({ head, jobId: this.jobId, offset: 0, body: new Uint8Array() });
    return begun;
  }

  /** The gateway makes up for a lost chunk from the stored reply. */
  async #pass(chunk: Chunk): Promise<void> {
    const isWanted = await this.permits.lease.stream(this.jobId, encodeMessage(chunk)).catch(() => true);
    if (!isWanted) this.abandon();
  }
}
