// The three things we ask a model hub: which commit, which files, and a file's bytes.
import { EnvHttpProxyAgent, fetch, type Response } from 'undici';
import { z } from 'zod';
import { SetupError } from '../../../src/core/errors.ts';
import type { HeaderList } from '../../../src/core/relay/headers.ts';
import { quotasOf, retryAfterMsOf } from '../../../src/core/relay/hints.ts';
import { type HubSettings, isSafePath, type Repository } from './hub-settings.ts';

export const commitPattern = /^[0-9a-f]{40}$/;

export const hubFile = z.object({
  path: z.string().refine(isSafePath),
  size: z.int().nonnegative(),
  /** SHA-256 for a large file, and Git's SHA-1 for a small one. It names the file in the cache. */
  oid: z.string().regex(/^([0-9a-f]{40}|[0-9a-f]{64})$/),
});
export type HubFile = z.output<typeof hubFile>;

const revisionReply = z.object({ sha: z.string().regex(commitPattern) });
const treeReply = z.array(z.looseObject({ type: z.string(), lfs: z.object({ oid: z.string() }).nullish() }));

/** A page lists up to 1,000 files. */
const PAGES_MAX = 50;

/** The hub has answered no, so asking again would not help. */
export class HubRefusal extends SetupError {}

/** The hub has answered 429. */
export class HubBusy extends SetupError {
  constructor(
    message: string,
    /** How long it asked for, if it said. */
    readonly waitMs: number | undefined,
  ) {
    super(message);
  }
}

const encodePath = (path: string) => path.split('/').map(encodeURIComponent).join('/');

export class HubClient {
  private readonly dispatcher: EnvHttpProxyAgent;

  constructor(readonly settings: HubSettings) {
    const { proxy, timeoutMs } = settings;
    this.dispatcher = new EnvHttpProxyAgent({ ...proxy, headersTimeout: timeoutMs, bodyTimeout: timeoutMs });
  }

  async commitOf({ id, revision }: Repository, signal?: AbortSignal): Promise<string> {
    const path = `api/models/${id}/revision/${encodeURIComponent(revision)}`;
    const response = await this.get(path, `${id}@${revision}`, signal);
    return this.check(revisionReply, await response.json()).sha;
  }

  async filesOf(id: string, commit: string, signal?: AbortSignal): Promise<HubFile[]> {
    const files: HubFile[] = [];
    let query: string | undefined = 'recursive=true';
    for (let page = 0; query !== undefined; page++) {
      if (page === PAGES_MAX) throw new HubRefusal(`${id} has too many files. Copy the model to a folder.`);
      const response = await this.get(`api/models/${id}/tree/${commit}?${query}`, id, signal);
      for (const { type, lfs, ...entry } of this.check(treeReply, await response.json())) {
        if (type !== 'file') continue;
        // A gated repository lists its files to anyone, with their hashes starred out.
        if (lfs?.oid.startsWith('*')) throw this.refusal(id, 403);
        files.push(this.check(hubFile, { ...entry, ...lfs }));
      }
      // Only the query is taken, since a mirror's links name the hub and the token must not follow them.
      query = /\?([^>]*)>;\s*rel="next"/.exec(response.headers.get('link') ?? '')?.[1];
    }
    return files;
  }

  /** The reply's status says whether the hub honoured `fromByte`. */
  open(id: string, commit: string, path: string, fromByte: number, signal?: AbortSignal): Promise<Response> {
    const headers = { 'accept-encoding': 'identity', ...(fromByte > 0 && { range: `bytes=${fromByte}-` }) };
    return this.get(`${id}/resolve/${commit}/${encodePath(path)}`, `${id}/${path}`, signal, headers);
  }

  close(): Promise<void> {
    return this.dispatcher.destroy();
  }

  /** `fetch` drops the token when it is redirected to another origin, such as a CDN. */
  private async get(path: string, what: string, signal?: AbortSignal, extra = {}): Promise<Response> {
    const { endpoint, token } = this.settings;
    const headers = { 'user-agent': 'sluice', ...(token && { authorization: `Bearer ${token}` }), ...extra };
    const response = await fetch(`${endpoint}/${path}`, { headers, signal, dispatcher: this.dispatcher });
    if (response.ok) return response;
    await response.body?.cancel();
    if ([401, 403, 404].includes(response.status)) throw this.refusal(what, response.status);
    if (response.status === 429) throw this.busy(what, [...response.headers]);
    throw new Error(`it answered ${response.status}`);
  }

  private busy(what: string, headers: HeaderList): HubBusy {
    const { endpoint, token } = this.settings;
    const spent = quotasOf(headers, Date.now(), Infinity).find(({ remaining }) => remaining === 0);
    const advice = token ? "HF_TOKEN's allowance is used up" : 'Set HF_TOKEN for a higher limit';
    return new HubBusy(
      `${endpoint} answered 429 for ${what}: too many requests. ${advice}.`,
      spent?.resetMs ?? retryAfterMsOf(headers, Date.now()),
    );
  }

  private refusal(what: string, status: number): HubRefusal {
    const { endpoint, token } = this.settings;
    const access = token ? 'check that HF_TOKEN may read it' : 'set HF_TOKEN';
    return new HubRefusal(
      `${endpoint} answered ${status} for ${what}. Check the name and revision; if it is private or gated, ${access}.`,
    );
  }

  private check<T>(schema: z.ZodType<T>, reply: unknown): T {
    const { data } = schema.safeParse(reply);
    if (data === undefined) throw new Error('its reply was not that of a model hub');
    return data;
  }
}
