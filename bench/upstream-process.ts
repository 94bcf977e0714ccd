// A mock upstream in a process of its own, so that the load generator's pauses do not shift its clock readings.
import { once } from 'node:events';
import { fileURLToPath } from 'node:url';
import { launch } from '../test/support/processes.ts';
import { startUpstream } from '../test/support/upstream.ts';

const self = fileURLToPath(import.meta.url);

/** `mocks` are the options of `startUpstream` by name. Each result has a `url`, and `calls()` to fetch its log. */
export async function startUpstreams(mocks) {
  const { child } = launch(process.execPath, [...process.execArgv, self, JSON.stringify(mocks)], {
    stdio: ['ignore', 'inherit', 'inherit', 'ipc'],
  });
  const [urls] = await once(child, 'message');
  async function callsOf(name) {
    child.send(name);
    return (await once(child, 'message'))[0];
  }
  return Object.fromEntries(urls.map(([name, url]) => [name, { url, calls: () => callsOf(name) }]));
}

if (process.argv[1] === self) {
  const upstreams = new Map();
  for (const [name, options] of Object.entries(JSON.parse(process.argv[2]))) {
    upstreams.set(name, await startUpstream(options));
  }
  process.on('message', (name) =>
    process.send(upstreams.get(name).calls.map(({ at, tokens, refused }) => ({ at, tokens, refused }))),
  );
  process.send([...upstreams].map(([name, { url }]) => [name, url]));
}
