// The ways in which a vendor breaks, and a backlog to hold through each.
import { range } from '../support/loops.ts';
import { sendJson } from '../support/upstream.ts';
import { dropping, later } from './support.ts';

const erring = (status, error) => (_, response) => sendJson(response, status, { error });

export const outages = {
  errors: { cause: 'server_error', answer: erring(500, { message: 'The server had an error.' }) },
  expired: { cause: 'credentials', answer: erring(401, { code: 'invalid_api_key' }) },
  forbidden: { cause: 'forbidden', answer: erring(403, { message: 'Suspended.' }) },
  unpaid: { cause: 'quota', answer: erring(429, { type: 'insufficient_quota', code: 'insufficient_quota' }) },
  resets: { cause: 'no_reply', answer: dropping },
};

/** Gives the ids of `count` background calls, each to a path of its own. */
export async function queueCalls(client, upstream, count, body = {}, headers = {}) {
  const ids = [];
  for (let from = 0; from < count; from += 50) {
    const replies = await Promise.all(
      range(Math.min(50, count - from)).map((n) =>
        client.post(`/relay/${upstream}/${from + n}`, body, { ...later, ...headers }),
      ),
    );
    ids.push(...replies.map((reply) => reply.body.id));
  }
  return ids;
}

/** The predictions that did not end with a 200. */
export async function spentOf(client, ids) {
  const spent = [];
  for (const id of ids) {
    const prediction = await client.finished(id);
    if (prediction.status !== 'succeeded' || prediction.output.status !== 200) spent.push(prediction);
  }
  return spent;
}
