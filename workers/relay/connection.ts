// HTTP in two steps, connecting and then sending. A slow handshake can thus never make a call arrive
// later than its permit allows, and a call that was never sent is known not to have been.
import * as http from 'node:http';
import * as https from 'node:https';
import type { EndpointSettings } from '../../src/core/config/upstreams.ts';
import type { UpstreamRequest } from '../../src/core/relay/message.ts';
import { dropParameters, requestTarget } from '../../src/core/relay/path.ts';

export interface UpstreamConnection {
  /** Sent with this call alone, and to be starred out of its reply. */
  secrets: string[];
  /** False once the upstream has closed it. */
  isOpen(): boolean;
  /** Writes the call at once, and resolves with the head of the reply. No redirect is followed. */
  send(): Promise<http.IncomingMessage>;
}

/** `signal` ends the call at any stage. */
export type Dial = (call: UpstreamRequest, signal: AbortSignal) => Promise<UpstreamConnection>;

const CONNECT_MS = 10_000;
/** Under the five seconds after which common servers close an idle connection, perhaps as we write to it. */
const IDLE_MS = 3000;
/** A signed call that has waited this long for another permit is dialled, and so signed, anew. */
const SIGNED_MS = 1000;

function headersOf(
  { method, headers, body }: UpstreamRequest,
  settings: EndpointSettings,
): Record<string, string> {
  const hasBody = body.length > 0 || ['POST', 'PUT', 'PATCH'].includes(method);
  return Object.fromEntries([
    // A plain reply can be streamed, searched for credentials and shown in a prediction.
    ['accept-encoding', 'identity'],
    ...headers,
    ...Object.entries(settings.headers).map(([name, value]) => [name.toLowerCase(), value]),
    ...(hasBody ? [['content-length', String(body.length)]] : []),
  ]);
}

function connected(request: http.ClientRequest, event: string): Promise<void> {
  const timer = setTimeout(() => request.destroy(new Error('the connection timed out')), CONNECT_MS);
  return new Promise<void>((resolve, reject) => {
    request.on('error', reject);
    request.once('socket', (socket) => (request.reusedSocket ? resolve() : socket.once(event, resolve)));
  }).finally(() => clearTimeout(timer));
}

export function dialerOf(settings: EndpointSettings): Dial {
  const base = new URL(settings.url);
  const isSecure = base.protocol === 'https:';
  const client = isSecure ? https : http;
  const agent = new client.Agent({ keepAlive: true, timeout: IDLE_MS });
  const { aws } = settings;
  const signer = aws && import('./aws-signer.ts').then(({ signerOf }) => signerOf(aws, base));
  // Google would read a caller's placeholder in `?key=` before the true key.
  const hasGoogleKey = 'x-goog-api-key' in settings.headers;

  return async (call, signal) => {
    const { method, path, body } = call;
    const query = hasGoogleKey ? dropParameters(call.query, (name) => name === 'key') : call.query;
    const plain = {
      method,
      target: requestTarget(base, { path, query }),
      headers: headersOf(call, settings),
      body,
    };
    const { headers, secrets } = signer ? await (await signer)(plain) : { ...plain, secrets: [] };
    const request = client.request(base.origin, { agent, signal, method, path: plain.target, headers });
    await connected(request, isSecure ? 'secureConnect' : 'connect');
    const ageing = signer && setTimeout(() => request.destroy(), SIGNED_MS).unref();
    return {
      secrets,
      isOpen: () => !request.destroyed && request.socket?.writable === true,
      send: () =>
        new Promise((resolve, reject) => {
          clearTimeout(ageing);
          request.on('response', resolve).on('error', reject);
          request.on('close', () => reject(new Error('the connection closed')));
          request.end(body);
        }),
    };
  };
}
