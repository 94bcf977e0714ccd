// One running server with one model.
import { readdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { stringify } from 'smol-toml';
import {
  commandOf,
  descendantsOf,
  folderWith,
  freePort,
  isAlive,
  launch,
  signal,
} from '../../test/support/processes.ts';
import { runSluice } from '../../test/support/sluice.ts';
import { Connections } from '../http.ts';
import { here } from './install.ts';
import { assertIsolated } from './namespace.ts';

const START_MS = 240_000;

export const pythonEnvironment = (settings) => ({
  PEER_SETTINGS: JSON.stringify(settings),
  PYTHONPATH: here('python'),
  AWS_EC2_METADATA_DISABLED: 'true',
  BENTOML_DO_NOT_TRACK: 'True',
  DO_NOT_TRACK: '1',
  HF_HUB_DISABLE_TELEMETRY: '1',
  ORT_DISABLE_TELEMETRY: '1',
  OMP_NUM_THREADS: '1',
  OPENBLAS_NUM_THREADS: '1',
  TOKENIZERS_PARALLELISM: 'false',
});

function launchPeer({ python }, server, model, setting) {
  assertIsolated();
  const [home, loaded] = [folderWith(server.files), folderWith()];
  const settings = { ...model, ...setting, loaded, batchWaitMs: server.batchWaitMs };
  const env = { ...pythonEnvironment(settings), ...server.env?.(), HOME: home };
  const process = launch(python, server.args(setting).map(String), { cwd: home, env, detached: true });
  return { process, modelPids: () => readdirSync(loaded).map(Number).filter(isAlive) };
}

async function launchSluice({ config }, { entry }, port) {
  const cwd = folderWith({ 'sluice.toml': stringify({ ...config, models: { m: entry } }) });
  const args = ['serve', '--config', 'sluice.toml', '--port', String(port)];
  const process = await runSluice(args, { cwd, detached: true });
  const modelPids = () => descendantsOf(process.pid).filter((pid) => commandOf(pid).includes('engine.js'));
  return { process, modelPids };
}

export async function callOnce(port, request, timeoutMs) {
  const connections = new Connections(port);
  const reply = await connections.send(request, timeoutMs);
  connections.close();
  return reply;
}

/** Resolves once it has answered a request of `work`, and all of a peer's workers hold the model. */
export async function startInstance(plan, server, work, setting = {}) {
  const [model, port] = [plan.models[work.model], await freePort()];
  const [probe] = work.requestsFor(server);
  const startedAt = performance.now();
  const { process, modelPids } = server.isPeer
    ? launchPeer(plan, server, model, { ...setting, port })
    : await launchSluice(server, model, port);
  const pids = () => [process.pid, ...descendantsOf(process.pid)];
  const signalAll = (name) => {
    for (const pid of pids()) signal(pid, name);
  };
  async function stop() {
    writeFileSync(join(plan.out, `${server.id}.log`), process.output());
    await process.killAll();
    signal(-process.pid, 'SIGKILL');
  }
  async function untilAnswering() {
    const answers = async () => (await callOnce(port, probe, 10_000)).status === 200;
    await process.until(answers, `an answer from ${server.name}`, START_MS);
  }

  try {
    await untilAnswering();
    const startSeconds = (performance.now() - startedAt) / 1000;
    await process.until(() => modelPids().length >= (setting.workers ?? 1), 'every worker', START_MS);
    return {
      server,
      port,
      startSeconds,
      pids,
      modelPids,
      stop,
      /** Some peers poll while idle, which would slow whoever is being measured. Sluice does not. */
      pause: () => server.isPeer && signalAll('SIGSTOP'),
      async resume() {
        if (server.isPeer) signalAll('SIGCONT');
        await untilAnswering();
      },
    };
  } catch (error) {
    await stop();
    throw error;
  }
}
