// A `sluice serve` for one model or pipeline, and one command. It shares no port, Redis or folder with any other.
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { mkdtempSync, rmSync, symlinkSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { setTimeout as delay } from 'node:timers/promises';
import { stringify } from 'smol-toml';
import { programPath, spawnBound } from '../../workers/process/spawn.ts';
import { currentSource } from '../../workers/supervisor/model-list.ts';
import type { Config, Environment } from '../core/config/config.ts';
import { environmentLayers } from '../core/config/layers.ts';
import type { ModelSettings } from '../core/config/models.ts';
import type { PipelineSettings } from '../core/config/pipelines.ts';
import type { SliceSettings } from '../core/config/slices.ts';
import { SetupError } from '../core/errors.ts';
import { formatDuration } from '../core/text.ts';
import type { Status } from '../gateway/openapi/replies.ts';
import { derivedFolder } from '../storage/data-dir.ts';
import { Client, type ListedModel } from './client.ts';

export interface PrivateSettings {
  name: string;
  model: ModelSettings;
  slices: SliceSettings;
  server: Pick<Config['server'], 'max_body'>;
  /** Where to keep derived graphs, if they should outlast it. */
  derivedDir?: string;
}

export interface PrivatePipeline extends Omit<PrivateSettings, 'model' | 'slices'> {
  pipeline: PipelineSettings;
}

type Served = PrivateSettings | PrivatePipeline;

const POLL_MS = 200;
/** For a download, beyond the model's own `load_timeout`. */
const FETCH_MS_MAX = 3_600_000;
/** A call may wait behind many others of a slow model. */
const WAIT_MS = 600_000;
const STOP_MS = 10_000;

const milliseconds = (ms: number) => `${ms}ms`;
const bytes = (count: number) => `${count}B`;

/** Parsed settings, written as they would be by hand. */
function modelTables({ name, model, slices }: PrivateSettings) {
  const { load_timeout, run_timeout, handler_timeout, handler_memory } = model;
  return {
    slices: { ...slices, memory_limit: slices.memory_limit && bytes(slices.memory_limit) },
    models: {
      [name]: {
        ...model,
        source: currentSource(model),
        hubSource: undefined,
        resident: true,
        // Measuring sends the same inputs again and again.
        cache: undefined,
        load_timeout: milliseconds(load_timeout),
        run_timeout: milliseconds(run_timeout),
        handler_timeout: milliseconds(handler_timeout),
        handler_memory: bytes(handler_memory),
      },
    },
  };
}

/** Only what loading it takes. */
function pipelineTables({ name, pipeline: { source, options, memory } }: PrivatePipeline) {
  return { pipelines: { [name]: { source, options, memory: bytes(memory) } } };
}

function settingsOf(settings: Served, dataDir: string, secret: string): string {
  return stringify({
    server: {
      port: 0,
      max_body: bytes(settings.server.max_body),
      max_wait: milliseconds(WAIT_MS),
      shutdown_grace: milliseconds(STOP_MS),
    },
    redis: { data_dir: dataDir },
    keys: { own: { secret, admin: true } },
    ...('model' in settings ? modelTables(settings) : pipelineTables(settings)),
    // Its variables have been replaced once already.
  }).replaceAll('${', () => '$${');
}

/** Those have been applied already, and some would point the child at the real service's Redis. */
function withoutSettings(environment: Environment): Environment {
  const settings = ['SLUICE_MODEL', ...environmentLayers(environment).map(({ origin }) => origin)];
  return Object.fromEntries(Object.entries(environment).filter(([name]) => !settings.includes(name)));
}

/** The model's own failure, as against the service's. */
export class LoadFailure extends SetupError {}

async function loadedEverywhere(client: Client, settings: Served): Promise<ListedModel> {
  const { name } = settings;
  const limitMs = 'model' in settings ? FETCH_MS_MAX + settings.model.load_timeout : WAIT_MS;
  for (const deadline = performance.now() + limitMs; performance.now() < deadline; await delay(POLL_MS)) {
    const reply = await client.call('/v1/status');
    if (reply.status === 503) continue;
    if (reply.status !== 200) throw new SetupError(String(reply.body.detail));
    const { models, slices, deaths } = reply.body as unknown as Status;
    const [death] = deaths;
    // One slice's failure does not show in the model's state while another slice serves it.
    const error = models[0]?.error ?? (death && `${death.cause} ${death.fix}`);
    if (error) throw new LoadFailure(error);
    if (models[0]?.state === 'ready' && slices.every((slice) => slice.live && slice.models.includes(name))) {
      return client.model(name);
    }
  }
  throw new LoadFailure(`It did not load in every slice within ${formatDuration(limitMs)}.`);
}

/** Calls `use` once every slice holds the model. Afterwards nothing is left running, or on disk. */
export async function withPrivateService<T>(
  settings: Served,
  environment: Environment,
  use: (client: Client, model: ListedModel) => Promise<T>,
): Promise<T> {
  const folder = mkdtempSync(join(tmpdir(), 'sluice-'));
  if (settings.derivedDir) symlinkSync(settings.derivedDir, derivedFolder(folder));
  const secret = randomUUID();
  const env = {
    ...withoutSettings(environment),
    SLUICE_CONFIG: settingsOf(settings, folder, secret),
    SLUICE_LOG_LEVEL: 'silent',
  };
  // The empty file keeps it from reading ./sluice.toml.
  const command = [process.execPath, programPath('sluice'), 'serve', '--config', '/dev/null'];
  const child = spawnBound(command, 'KILL', { env, detached: true, output: ['pipe', 'pipe'] });
  const discard = () => {
    child.kill('SIGKILL');
    rmSync(folder, { recursive: true, force: true, maxRetries: 5 });
  };
  process.on('exit', discard);

  let complaint = '';
  child.stderr?.on('data', (chunk) => {
    complaint = (complaint + chunk).slice(-2000);
  });
  const closed = once(child, 'close');
  const died = closed.then(() => {
    throw new SetupError(complaint.replace(/^sluice: /, '').trim() || 'The private service was killed.');
  });
  const listening = new Promise<string>((resolve) => {
    if (!child.stdout) return;
    createInterface({ input: child.stdout }).on('line', (line) => {
      const url = /listening on (\S+)/.exec(line)?.[1];
      if (url) resolve(url);
    });
  });

  let client: Client | undefined;
  try {
    client = new Client(await Promise.race([listening, died]), secret, 2 * WAIT_MS);
    return await Promise.race([use(client, await loadedEverywhere(client, settings)), died]);
  } finally {
    await client?.close();
    // An orderly stop waits for the engines, so that their devices are free for whatever comes next.
    child.kill('SIGTERM');
    await Promise.race([closed, delay(2 * STOP_MS, undefined, { ref: false })]);
    process.off('exit', discard);
    discard();
  }
}

/** A signal's default action would skip the clean-up above. */
export function exitOnSignals(): void {
  for (const [signal, code] of Object.entries({ SIGHUP: 129, SIGINT: 130, SIGTERM: 143 })) {
    process.on(signal, () => process.exit(code));
  }
}
