// A mock upstream in a process of its own, so that the load generator's pauses do not shift its clock readings.
import { once } from 'node:events';
import { fileURLToPath } from 'node:url';
import { outages } from '../test/relay/outages.ts';
import { launch } from '../test/support/processes.ts';
import { answerChat, sendJson, startUpstream } from '../test/support/upstream.ts';
import { startVendor } from '../test/support/vendors/index.ts';

const self = fileURLToPath(import.meta.url);

/**
 * `mocks` are the options of `startUpstream` by name or, with `vendor`, those of `startVendor`. With
 * `outage: {kind, afterCalls, ms}` one breaks for a time, and a call's `x-status` header asks for an error.
 * Each result has a `url`, `settings` for a vendor, and `calls()` to fetch its log, one mock at a time.
 */
export async function startUpstreams(mocks) {
  const { child } = launch(process.execPath, [...process.execArgv, self, JSON.stringify(mocks)], {
    stdio: ['ignore', 'inherit', 'inherit', 'ipc'],
  });
  const [started] = await once(child, 'message');
  async function callsOf(name) {
    child.send(name);
    return (await once(child, 'message'))[0];
  }
  return Object.fromEntries(started.map(([name, mock]) => [name, { ...mock, calls: () => callsOf(name) }]));
}

async function startPlain({ outage, ...options }) {
  const mock = await startUpstream(options);
  mock.answer = (call, response) => {
    const brokeAt = mock.calls[outage?.afterCalls]?.at;
    if (call.at >= brokeAt && call.at < brokeAt + outage.ms)
      return outages[outage.kind].answer(call, response);
    const status = Number(call.headers['x-status']);
    return status ? sendJson(response, status, {}) : answerChat(call, response);
  };
  return mock;
}

if (process.argv[1] === self) {
  const upstreams = new Map();
  for (const [name, { vendor, ...options }] of Object.entries(JSON.parse(process.argv[2]))) {
    upstreams.set(name, await (vendor ? startVendor(vendor, options) : startPlain(options)));
  }
  const brief = ({ at, tokens, refused, model, charged }) => ({ at, tokens, refused, model, charged });
  process.on('message', (name) => process.send(upstreams.get(name).calls.map(brief)));
  process.send([...upstreams].map(([name, { url, settings }]) => [name, { url, settings }]));
}
