// HTTP calls to URLs that callers chose. Only permitted addresses are dialled, and no redirect is followed.
import { lookup } from 'node:dns';
import type { LookupFunction } from 'node:net';
import type { Agent, Dispatcher } from 'undici';
import {
  type Destination,
  destinationOf,
  mayDial,
  refusalOfDestination,
  refusalOfUrl,
} from '../../src/core/address.ts';

/** No connection was made. The message may be shown to whoever gave the URL. */
export class AddressRefused extends Error {
  override readonly name = 'AddressRefused';
}

export type GuardedRequest = Pick<Dispatcher.RequestOptions, 'method' | 'headers' | 'body'> & {
  /** Bounds the whole call, from the name's lookup to the last byte of the reply. */
  signal: AbortSignal;
};

export interface GuardedHttp {
  /** Rejects with `AddressRefused`, or as undici does. A redirect is a reply like any other. */
  request(url: string, options: GuardedRequest): Promise<Dispatcher.ResponseData>;
  /** Ends the calls in flight, and closes idle connections. */
  close(): Promise<void>;
}

/** The socket connects to what this returns, so a name cannot change between the check and the call. */
function guardedLookup(destination: Destination, allow: readonly string[]): LookupFunction {
  return (host, options, done) =>
    lookup(host, { ...options, all: true }, (error, found) => {
      if (error) return done(error, []);
      const permitted = found.filter(({ address }) => mayDial(address, destination, allow));
      const [first] = permitted;
      if (!first) done(new AddressRefused(refusalOfDestination(destination)), []);
      else if (options.all) done(null, permitted);
      else done(null, first.address, first.family);
    });
}

async function createAgent(allow: readonly string[]): Promise<Agent> {
  const { Agent, Pool } = await import('undici');
  return new Agent({
    factory: (origin) =>
      new Pool(origin, { connect: { lookup: guardedLookup(destinationOf(new URL(origin)), allow) } }),
  });
}

/** undici heeds a signal only once it has connected. */
function unlessAborted<T>(call: Promise<T>, signal: AbortSignal): Promise<T> {
  return new Promise((resolve, reject) => {
    const abort = () => reject(signal.reason);
    if (signal.aborted) abort();
    signal.addEventListener('abort', abort);
    call.then(resolve, reject).finally(() => signal.removeEventListener('abort', abort));
  });
}

/** `allow` is `webhooks.allow`. undici is loaded by the first call. */
export function createGuardedHttp(allow: readonly string[]): GuardedHttp {
  let agent: Promise<Agent> | undefined;
  return {
    async request(url, options) {
      // A literal address is never looked up, so this is its only check.
      const refusal = refusalOfUrl(url, allow);
      if (refusal) throw new AddressRefused(refusal);
      agent ??= createAgent(allow);
      const { origin, pathname, search } = new URL(url);
      const call = (await agent).request({ ...options, origin, path: pathname + search });
      return unlessAborted(call, options.signal);
    },
    close: async () => (await agent)?.destroy(),
  };
}
