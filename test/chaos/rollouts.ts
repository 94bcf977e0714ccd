// Three ways to bring a new version of one model to every host.
import { renameSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { clientOf } from '../support/client.ts';
import { plus } from '../support/graphs.ts';
import { signal, until } from '../support/processes.ts';
import { KEY, listedVersion } from './fleet.ts';

/** Until it has started a process, a supervisor may not be listening for signals. */
const untilRunning = (host, program) =>
  until(
    () => host.sluice.pidsOf(`dist/${program}.js`).length > 0,
    `${host.name} to have a ${program} process`,
  );

const overwrite = (host, graph) => writeFileSync(join(host.folder, host.graphFile), graph);

const WAYS = {
  overwrite,
  async reload(host, graph, added) {
    const file = `versioned-${added}.onnx`;
    writeFileSync(join(host.folder, file), graph);
    host.graphFile = file;
    // A host that is starting must not read half of it.
    writeFileSync(join(host.folder, 'next.toml'), host.settings());
    renameSync(join(host.folder, 'next.toml'), join(host.folder, 'sluice.toml'));
    await untilRunning(host, 'consumer');
    signal(host.sluice.pid, 'SIGHUP');
  },
  async restart(host, graph) {
    await host.inTurn('process', async () => {
      await untilRunning(host, 'consumer');
      const exit = await host.sluice.stop();
      overwrite(host, graph);
      await host.start();
      if (exit !== 0) throw new Error(`${host.name} ended with ${exit} after SIGTERM.`);
    });
    await untilRunning(host, 'engine');
  },
};

/** Each version adds one more than the last. Its hash is the one that /v1/models has not given before. */
export async function rollOut({ hosts, gateways, versions }, { harm }) {
  const version = { added: versions.at(-1).added + 1, from: Date.now(), hash: undefined };
  versions.push(version);
  for (const host of hosts) await WAYS[harm](host, plus(version.added), version.added);
  let tries = 0;
  version.hash = await until(async () => {
    const listed = await listedVersion(gateways[tries++ % gateways.length]);
    return !versions.some(({ hash }) => hash === listed) && listed;
  }, 'the new version to be listed');
}

/** Marks each old version that can still be pinned, long after every host has had the newest. */
export async function probeRetired({ gateways, versions }) {
  const client = clientOf(gateways[0].url, KEY);
  const retired = versions.slice(0, -1).filter(({ hash }) => hash);
  const probe = async (version) => {
    const isRefused = async () =>
      (await client.predict(`versioned/${version.hash}`, { x: [0] })).status === 404;
    version.isStillOffered = !(await until(isRefused, 'a 404', 30_000).catch(() => false));
  };
  await Promise.all(retired.map(probe));
}
