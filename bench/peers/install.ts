// Everything that needs the network, done before the run loses it.
import { createHash } from 'node:crypto';
import { existsSync, mkdirSync, readFileSync, renameSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { slow, tinyPerceptron } from '../../test/support/graphs.ts';
import { exported, MINILM, resolved } from '../../test/support/hub.ts';
import { launch, root } from '../../test/support/processes.ts';
import { pythonWith } from '../../test/support/python.ts';
import { redisServerPath } from '../../test/support/redis.ts';
import { findModelFile } from '../../workers/models/model-files.ts';

/** About 11 ms of one core. */
const SLOW_STEPS = 27;
/** Kept apart from the peers' packages, whose versions of protobuf it would change. */
const QUANTIZER = ['onnxruntime==1.31.1', 'onnx==1.24.0'];

export const cache = join(root, '.cache/peers');
export const here = (path) => join(root, 'bench/peers', path);
export const requirements = readFileSync(here('requirements.txt'), 'utf8');
export const digest = (...parts) =>
  createHash('sha256').update(JSON.stringify(parts)).digest('hex').slice(0, 12);

export async function runToEnd(command, args, options?) {
  const { exited, output } = launch(command, args, options);
  if ((await exited) !== 0) throw new Error(`${command} ${args.join(' ')} failed:\n${output().slice(-4000)}`);
}

async function installPeers() {
  const folder = join(cache, `python-${digest(requirements)}`);
  const [python, done] = [join(folder, 'bin/python'), join(folder, 'installed')];
  if (existsSync(done)) return python;
  console.log('Installing the peers from PyPI.');
  await runToEnd('python3', ['-m', 'venv', '--clear', '--without-pip', folder]);
  const install = ['-m', 'uv', 'pip', 'install', '--python', python, '-r', here('requirements.txt')];
  await runToEnd('nice', [await pythonWith('uv==0.13.15'), ...install]);
  writeFileSync(done, '');
  return python;
}

async function stockInt8(graph) {
  const script = here('python/quantize.py');
  const path = join(cache, `int8-${digest(graph, QUANTIZER, readFileSync(script, 'utf8'))}.onnx`);
  if (existsSync(path)) return path;
  const draft = `${path}.part.onnx`;
  await runToEnd(await pythonWith(...QUANTIZER), [script, graph, draft], {
    env: { ORT_DISABLE_TELEMETRY: '1' },
  });
  renameSync(draft, path);
  return path;
}

function written(name, bytes) {
  const graph = join(cache, name);
  writeFileSync(graph, bytes);
  return { graph, entry: { source: graph } };
}

/** The peers' interpreter, and each model's files with its entry in sluice.toml. */
export async function install(rows) {
  mkdirSync(cache, { recursive: true });
  await redisServerPath();
  const { path, folders } = await resolved({ source: MINILM });
  const tokenizer = findModelFile(folders, 'tokenizer.json');
  const resnet = rows.includes('resnet') && join(await exported('microsoft/resnet-50'), 'model.onnx');
  return {
    python: await installPeers(),
    models: {
      minilm: { graph: path, tokenizer, entry: { source: MINILM } },
      int8: rows.includes('int8') && {
        graph: await stockInt8(path),
        tokenizer,
        entry: { source: MINILM, precision: 'int8' },
      },
      tiny: written('tiny.onnx', tinyPerceptron()),
      slow: written('slow.onnx', slow(SLOW_STEPS)),
      resnet: resnet && { graph: resnet, entry: { source: resnet, task: 'tensor' } },
    },
  };
}
