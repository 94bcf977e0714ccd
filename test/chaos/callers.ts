// Callers as careful users write them: they retry what the service asks them to, and note all they are told.
import { setTimeout as delay } from 'node:timers/promises';
import { request } from 'undici';
import { KEY } from './fleet.ts';
import { inputOf, summaryOf } from './payloads.ts';

/** Above `server.max_wait`, so that the service always speaks first. */
const PATIENCE_MS = 300_000;
const RETRY_MS = { first: 50, max: 1000 };

/** A relayed call's answer is the upstream's body. */
function answerOf({ status, output }) {
  if (status !== 'succeeded') return undefined;
  return summaryOf(
    typeof output?.body === 'string' ? JSON.parse(output.body).y : (output?.body ?? output)?.y,
  );
}

/** What the checker needs of one prediction. */
export function sightingOf(source, prediction) {
  const { id, status, code, version, completed_at: completedAt, delivery } = prediction;
  const answer = answerOf(prediction);
  return { source, id, status, code, version, completedAt, answer, delivery: delivery?.status };
}

/** Not `fetch`, which would cost more CPU than the service under test. */
async function exchange(url, method, body, headers) {
  const reply = await request(url, {
    method,
    body: body && JSON.stringify(body),
    headers: { authorization: `Bearer ${KEY}`, 'content-type': 'application/json', ...headers },
    headersTimeout: PATIENCE_MS,
  });
  return { status: reply.statusCode, headers: reply.headers, body: await reply.body.json() };
}

export class Callers {
  /** Requests that met a dead gateway or a 503, and were sent again. */
  retries = [];
  /** Pinned jobs that were refused with a 404. */
  refusals = 0;
  #stopped = false;

  constructor(fleet) {
    this.fleet = fleet;
  }

  /** Fills in the job's `id` and `sightings`. Never rejects. */
  async run(job) {
    try {
      await (job.plain ? this.#call(job) : this.#follow(job));
    } catch (error) {
      job.trouble = error.message;
    }
  }

  stop() {
    this.#stopped = true;
  }

  /** Reads the job once more, after the faults. */
  async audit(job) {
    const { status, body } = await this.#send(job, 'GET', `/v1/predictions/${job.id}`).catch(() => ({
      status: 0,
    }));
    job.audit = status === 200 ? sightingOf('audit', body) : { source: 'audit', status: `HTTP ${status}` };
  }

  async #call(job) {
    const path = `/predictions/${job.model}${job.version ? `/${job.version}` : ''}`;
    const reply = await this.#submit(job, path, { x: inputOf(job) });
    if (this.#isRefused(job, reply)) return;
    const { status, headers, body, site } = reply;
    job.answeredBy = site;
    const end =
      status === 200
        ? { status: 'succeeded', answer: summaryOf(body.y), version: headers['sluice-version'] }
        : { status: 'failed', code: body.code, detail: body.detail };
    this.#end(job, end);
  }

  #end(job, end) {
    job.endedAt = Date.now();
    job.sightings.push({ source: 'reply', ...end, completedAt: 'unstated' });
  }

  #isRefused(job, { status, body }) {
    if (!job.version || status !== 404) return false;
    this.refusals++;
    job.webhook = false;
    this.#end(job, { status: 'refused', detail: body.detail });
    return true;
  }

  async #follow(job) {
    const webhook = job.webhook && `${this.fleet.receiver.url}/${job.n}`;
    const headers = {
      'idempotency-key': String(job.n),
      ...(job.waits && { prefer: 'wait=5' }),
      ...(job.expires && { 'cancel-after': `${1 + (job.n % 100)}ms` }),
      ...(job.relay && { prefer: 'respond-async', 'sluice-webhook': webhook }),
    };
    const target = job.version ? { version: job.version } : { model: job.model };
    const order = { ...target, input: { x: inputOf(job) }, webhook };
    const created = await this.#submit(job, '/v1/predictions', order, headers);
    if (this.#isRefused(job, created)) return;
    const see = (source, { status, body }) => {
      if (status >= 300) throw new Error(`The ${source} gave ${status}: ${body.detail}`);
      job.sightings.push(sightingOf(source, body));
      return body;
    };
    let prediction = see('submission', created);
    job.id = prediction.id;

    const path = `/v1/predictions/${job.id}`;
    if (job.cancels) see('cancellation', await this.#send(job, 'POST', `${path}/cancel`));
    while ((job.polls || job.waits) && !prediction.completed_at) {
      prediction = see('poll', await this.#send(job, 'GET', path, undefined, { prefer: 'wait=10' }));
    }
  }

  #submit(job, path, body, headers) {
    if (!job.relay) return this.#send(job, 'POST', path, () => body, headers);
    // Without an idempotency key, each try is a new job, which the upstream may also see.
    const call = (tries) => ({ n: job.n, x: inputOf(job), tries: job.plain ? tries : 0 });
    return this.#send(job, job.method, '/relay/vendor/add', call, headers);
  }

  /** Each try goes to the next gateway, as behind a load balancer. */
  async #send(job, method, path, bodyOf, headers) {
    for (let tries = 0; !this.#stopped; tries++) {
      const { gateways } = this.fleet;
      const { url, name: site } = gateways[job.gateway++ % gateways.length];
      const from = Date.now();
      const reply = await exchange(url + path, method, bodyOf?.(tries), headers).catch((error) => {
        if (error.code === 'UND_ERR_HEADERS_TIMEOUT') throw new Error(`${method} ${path} had no reply.`);
        return { body: { code: error.code ?? error.message } };
      });
      if (reply.status && reply.status !== 503) return Object.assign(reply, { site });
      this.retries.push({ n: job.n, site, code: reply.body.code, from, to: Date.now() });
      await delay(Math.min(RETRY_MS.max, RETRY_MS.first * 2 ** tries));
    }
    throw new Error('The run ended first.');
  }
}
