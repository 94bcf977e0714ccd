import { once } from 'node:events';
import { createServer } from 'node:http';
import { buffer } from 'node:stream/consumers';
import { onCleanUp, until } from './processes.ts';

/** A valid signing secret; each `seed` gives another. */
export const webhookSecret = (seed = 'secret') => `whsec_${Buffer.alloc(32, seed).toString('base64')}`;

/**
 * A webhook receiver on loopback. `answer(delivery, response)` gives a status, `[status, headers]`, or
 * nothing to leave the call hanging. A delivery is `{path, headers, text, body, at, attempt}`.
 */
export async function startReceiver(answer = () => 204, { port = 0 } = {}) {
  const byJob = new Map();
  const server = createServer(async (request, response) => {
    receiver.peakOpen = Math.max(receiver.peakOpen, ++receiver.open);
    response.on('close', () => receiver.open--);
    const text = await buffer(request).then(String, () => '');
    if (!text) return response.destroy();
    const body = JSON.parse(text);
    const earlier = receiver.deliveriesOf(body.id);
    const { url: path, headers } = request;
    const delivery = { path, headers, text, body, at: Date.now(), attempt: earlier.length + 1 };
    byJob.set(body.id, [...earlier, delivery]);
    const reply = await receiver.answer(delivery, response);
    if (reply) response.writeHead(...[reply].flat()).end();
  });
  server.on('connection', () => receiver.connections++);
  await once(server.listen(port, '127.0.0.1'), 'listening');
  onCleanUp(() => {
    server.close();
    server.closeAllConnections();
  });

  const address = `127.0.0.1:${server.address().port}`;
  const receiver = {
    /** For `webhooks.allow`. */
    address,
    url: `http://${address}`,
    answer,
    byJob,
    connections: 0,
    open: 0,
    peakOpen: 0,
    deliveriesOf: (id) => byJob.get(id) ?? [],
    /** Resolves with that attempt, once it has arrived. */
    received: (id, attempt = 1) =>
      until(() => receiver.deliveriesOf(id)[attempt - 1], `attempt ${attempt} at delivering ${id}`),
  };
  return receiver;
}
