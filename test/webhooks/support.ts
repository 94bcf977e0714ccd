import { Webhook } from 'standardwebhooks';
import { until } from '../support/processes.ts';

/** Throws unless the `standardwebhooks` library accepts the delivery. */
export const verify = (secret, { text, headers }) => new Webhook(secret).verify(text, headers);

/** Submits a job with a webhook, and gives its id. */
export async function submit(client, webhook, { model = 'echo', input = { x: [1] }, headers } = {}) {
  const { status, body, text } = await client.create(model, input, headers, { webhook });
  if (status !== 201) throw new Error(`Submitting gave ${status}: ${text}`);
  return body.id;
}

export async function submitMany(client, webhook, count, options) {
  const ids = [];
  while (ids.length < count) {
    const length = Math.min(50, count - ids.length);
    ids.push(...(await Promise.all(Array.from({ length }, () => submit(client, webhook, options)))));
  }
  return ids;
}

/** The prediction's `delivery`, once `check` holds of it. */
export const deliveryOnce = (client, id, check) =>
  until(async () => {
    const { delivery } = (await client.get(`/v1/predictions/${id}`)).body;
    return check(delivery) && delivery;
  }, `the delivery of ${id} to satisfy ${check}`);

export const deliveryEnded = (client, id) => deliveryOnce(client, id, ({ status }) => status !== 'pending');
