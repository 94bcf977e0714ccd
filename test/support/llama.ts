// The real llama.cpp server and a small chat model for it, each made once in .cache.
import { mkdirSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { madeOnce, run } from './hub.ts';
import { root } from './processes.ts';
import { pythonWith } from './python.ts';
import { redisServerPath } from './redis.ts';

/** SLUICE_TEST_LLAMA_SERVER, or else conda-forge's. */
export async function llamaServerPath() {
  if (process.env.SLUICE_TEST_LLAMA_SERVER) return process.env.SLUICE_TEST_LLAMA_SERVER;
  const folder = join(root, '.cache/llama.cpp');
  await madeOnce(folder, () =>
    run('micromamba', 'create', '-qy', '-p', folder, '-c', 'conda-forge', 'llama.cpp=*=cpu*'),
  );
  return join(folder, 'bin/llama-server');
}

/** An environment in which Sluice finds it. */
export async function withLlamaServer() {
  const folders = [await redisServerPath(), await llamaServerPath()].map((path) => join(path, '..'));
  return { PATH: [...folders, process.env.PATH].join(delimiter) };
}

export async function smolLmGguf() {
  const folder = join(root, '.cache/smollm2-gguf');
  const path = join(folder, 'smollm2.gguf');
  await madeOnce(folder, async () => {
    const python = await pythonWith('gguf==0.19.0', 'safetensors', 'huggingface_hub');
    mkdirSync(folder);
    await run('env', 'HF_HUB_DISABLE_TELEMETRY=1', python, join(root, 'examples/chat/convert.py'), path);
  });
  return path;
}
