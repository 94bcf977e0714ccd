// Runs the built `sluice` command, as a user would.
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { stringify } from 'smol-toml';
import { clientOf } from './client.ts';
import { commandOf, descendantsOf, folderWith, freePort, launch, root } from './processes.ts';
import { redisServerPath } from './redis.ts';

export const sluiceBin = join(root, 'dist/sluice.js');

export async function runSluice(args, { env, ...options } = {}) {
  const path = `${join(await redisServerPath(), '..')}:${process.env.PATH}`;
  return launch(process.execPath, [sluiceBin, ...args], { env: { PATH: path, ...env }, ...options });
}

/**
 * `config` is sluice.toml as an object, `files` lie beside it, and `graphs` are ONNX bytes by model
 * name. A `serve` is awaited until ready, a `gateway` until it listens; `ready` overrides that.
 */
export async function startSluice(
  role,
  {
    config = {},
    graphs = {},
    files = {},
    redis,
    folder = folderWith(files),
    port,
    args = [],
    env,
    ready = role === 'serve',
  } = {},
) {
  const models = { ...config.models };
  for (const [name, graph] of Object.entries(graphs)) {
    writeFileSync(join(folder, `${name}.onnx`), graph);
    models[name] = { source: `./${name}.onnx`, ...models[name] };
  }
  writeFileSync(join(folder, 'sluice.toml'), stringify({ ...config, models }));

  port ??= await freePort();
  const flags = [
    ...(redis ? ['--redis', redis.url] : []),
    ...(role === 'worker' ? [] : ['--port', String(port)]),
  ];
  const process = await runSluice([role, '--config', 'sluice.toml', ...flags, ...args], { cwd: folder, env });
  const client = clientOf(`http://127.0.0.1:${port}`);
  if (role !== 'worker') {
    const path = ready ? '/readyz' : '/healthz';
    await process.until(
      async () => (await client.get(path)).status === 200,
      `${path} of sluice ${role}`,
      150_000,
    );
  }
  return {
    ...process,
    ...client,
    folder,
    port,
    /** The pids under it whose command line has `program`, such as "engine.js". */
    pidsOf: (program) => descendantsOf(process.pid).filter((pid) => commandOf(pid).includes(program)),
  };
}
