// Real pretrained models for tests and benchmarks: downloaded, or exported where the hub has no ONNX.
import { createHash } from 'node:crypto';
import { existsSync, mkdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { modelSettings } from '../../src/core/config/models.ts';
import { HubClient } from '../../workers/models/sources/hub-client.ts';
import { readHubSettings } from '../../workers/models/sources/hub-settings.ts';
import { resolveModel } from '../../workers/models/sources/resolve.ts';
import { liveSnapshot } from '../../workers/models/sources/snapshot.ts';
import { isAlive, launch, root, until } from './processes.ts';

export const MINILM = 'hf:Xenova/all-MiniLM-L6-v2';

const cache = join(root, '.cache');
const TORCH = ['torch==2.13.*', 'torchvision'];
const CONDA_TORCH = ['python=3.11', 'pip', 'pytorch-cpu=2.13', 'torchvision=*=cpu*'];
const PACKAGES = ['transformers==5.27.*', 'onnx', 'timm', 'pillow', 'sentencepiece', 'av'];
const INSTALL_MS = 15 * 60_000;

export const silentLog = { debug() {}, info() {}, warn() {}, error() {} };

/** Resolves a model as a supervisor would, through the user's own hub cache. */
export function resolved(settings, { name = 'model', ...options } = {}) {
  return resolveModel(name, modelSettings.parse(settings), {
    environment: process.env,
    log: silentLog,
    provider: 'cpu',
    ...options,
  });
}

/** A folder with some files of a repository that need not hold a graph. */
export async function downloaded(id, paths) {
  const client = new HubClient(readHubSettings(process.env));
  try {
    const snapshot = await liveSnapshot({ id, revision: 'main' }, client, { log: silentLog }, false);
    await snapshot.fetch(paths);
    return snapshot.folder;
  } finally {
    await client.close();
  }
}

export async function run(command, ...args) {
  const { exited, output } = launch(command, args, { env: { ORT_DISABLE_TELEMETRY: '1' } });
  if ((await exited) !== 0) throw new Error(`${command} ${args.join(' ')} failed:\n${output().slice(-4000)}`);
}

/** Runs `make` unless it has already filled `folder`, and never in two test files at once. */
export async function madeOnce(folder, make) {
  const [lock, done] = [`${folder}.lock`, `${folder}.done`];
  mkdirSync(join(folder, '..'), { recursive: true });
  if (existsSync(done)) return folder;
  await until(
    () => {
      if (existsSync(lock) && !isAlive(readFileSync(lock, 'utf8'))) rmSync(lock);
      writeFileSync(lock, String(process.pid), { flag: 'wx' });
      return true;
    },
    `another test to finish ${folder}`,
    INSTALL_MS,
  );
  try {
    if (existsSync(done)) return folder;
    rmSync(folder, { recursive: true, force: true });
    await make();
    writeFileSync(done, '');
    return folder;
  } finally {
    rmSync(lock);
  }
}

/** A Python with PyTorch and transformers: SLUICE_TEST_PYTHON, or else one installed into .cache. */
export async function torchPython() {
  if (process.env.SLUICE_TEST_PYTHON) return process.env.SLUICE_TEST_PYTHON;
  const folder = join(cache, 'torch');
  const python = join(folder, 'bin/python');
  await madeOnce(folder, async () => {
    // PyPI's torch brings gigabytes of CUDA, and conda-forge has a build without.
    const hasConda = process.env.PATH.split(delimiter).some((bin) => existsSync(join(bin, 'micromamba')));
    if (hasConda) await run('micromamba', 'create', '-qy', '-p', folder, '-c', 'conda-forge', ...CONDA_TORCH);
    else await run('python3', '-m', 'venv', folder);
    await run(python, '-m', 'pip', 'install', '-q', ...(hasConda ? [] : TORCH), ...PACKAGES);
  });
  return python;
}

/** The folder of `repository`, such as "microsoft/resnet-50", exported to ONNX. */
export function exported(repository, exporter = join(root, 'test/support/export-onnx.py')) {
  const edition = createHash('sha256').update(readFileSync(exporter)).digest('hex').slice(0, 8);
  const folder = join(cache, 'exports', edition, repository);
  return madeOnce(folder, async () => run(await torchPython(), exporter, repository, folder));
}
