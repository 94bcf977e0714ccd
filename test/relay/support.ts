import { request } from 'node:http';
import { buffer } from 'node:stream/consumers';
import { until } from '../support/processes.ts';
import { startRedis } from '../support/redis.ts';
import { startSluice } from '../support/sluice.ts';
import { startUpstream } from '../support/upstream.ts';

export const later = { prefer: 'respond-async' };

/** A mock for each entry, and the settings that point at them. An entry's `mock` configures the mock. */
export async function mocksFor(entries) {
  const mocks = {};
  const upstreams = {};
  for (const [name, { mock, base = '', ...settings }] of Object.entries(entries)) {
    mocks[name] = await startUpstream(mock);
    // On a busy machine the mock can be this late in noticing a call.
    upstreams[name] = { url: mocks[name].url + base, margin: '1s', ...settings };
  }
  return { mocks, upstreams };
}

/** Two gateways and three relay workers on one Redis. */
export async function startFleet(upstreams, settings = {}) {
  const redis = await startRedis();
  const options = { redis, config: { upstreams, server: { max_wait: '80s' }, ...settings }, ready: true };
  const roles = ['gateway', 'gateway', 'worker', 'worker', 'worker'];
  const all = await Promise.all(roles.map((role) => startSluice(role, options)));
  const standing = `{sluice}:standing:upstream.${Object.keys(upstreams)[0]}`;
  await until(async () => (await redis.client.hlen(standing)) === 3, 'three relay workers');
  return { redis, gateways: all.slice(0, 2), workers: all.slice(2) };
}

export const statusOf = async (client, name) =>
  (await client.get('/v1/status')).body.upstreams.find((upstream) => upstream.name === name);

/** Unlike fetch, this neither tidies the path nor decodes the reply. */
export function rawCall({ port }, method, path, headers = {}, body?) {
  return new Promise((resolve, reject) => {
    const length = body ? { 'content-length': body.length } : {};
    request({ host: '127.0.0.1', port, method, path, headers: { ...headers, ...length } }, (response) => {
      const { statusCode: status, headers: replied } = response;
      buffer(response).then((bytes) => resolve({ status, headers: replied, body: bytes }), reject);
    })
      .on('error', reject)
      .end(body);
  });
}

/** Answers with each of `answers` in turn, and with the last from then on. */
export function inTurn(...answers) {
  let next = 0;
  return (call, response) => answers[Math.min(next++, answers.length - 1)](call, response);
}

export const replying =
  (status, text = '', headers = {}) =>
  (_, response) =>
    response.writeHead(status, headers).end(text);
export const dropping = (_, response) => response.destroy();

/** Starts an event stream at the mock, and gives both ends of it once the caller has the first event. */
export async function openStream(client, mock, path, init = {}) {
  const opened = new Promise((resolve) => {
    mock.answer = (call, response) => {
      response.writeHead(200, { 'content-type': 'text/event-stream' }).write('data: 1\n\n');
      resolve({ call, source: response });
    };
  });
  const response = await fetch(client.url + path, { method: 'POST', ...init });
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  const stream = {
    ...(await opened),
    text: '',
    cancel: () => reader.cancel(),
    /** Reads until the text holds `part`, or with none, to the end. */
    async read(part?) {
      while (part === undefined || !stream.text.includes(part)) {
        const { value, done } = await reader.read();
        if (done) break;
        stream.text += value;
      }
      return stream.text;
    },
  };
  await stream.read('data: 1\n\n');
  return stream;
}
