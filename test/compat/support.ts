// What the recorder and the tests share. A `build` is the root of a built checkout: a release, or this one.
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { stringify } from 'smol-toml';
import { clientOf } from '../support/client.ts';
import { folderWith, freePort, launch } from '../support/processes.ts';

export const RELEASE = '9ea3d1b';

export const recorded = (name) =>
  JSON.parse(readFileSync(new URL(`${RELEASE}/${name}.json`, import.meta.url), 'utf8'));

export const run = (build, args, options) =>
  launch(process.execPath, [join(build, 'dist/sluice.js'), ...args], options);

/** All that a command printed, once it has ended. */
export async function printedBy(command) {
  await new Promise((resolve) => command.child.on('close', resolve));
  return command.output();
}

/** A folder of `files`, which are base64 by relative path. */
export const folderOf = (files) =>
  folderWith(
    Object.fromEntries(Object.entries(files).map(([name, text]) => [name, Buffer.from(text, 'base64')])),
  );

/** Like `startSluice`, but of any build. The client calls as the key "app". */
export async function start(build, role, { files, config, redis, env }) {
  const folder = folderOf(files);
  writeFileSync(join(folder, 'sluice.toml'), stringify(config));
  const port = await freePort();
  const address = role === 'worker' ? [] : ['--port', String(port)];
  const process = run(build, [role, '--redis', redis.url, ...address], { cwd: folder, env });
  const client = clientOf(`http://127.0.0.1:${port}`, 'app-secret');
  if (role !== 'worker') {
    await process.until(async () => (await client.get('/readyz?workers=optional')).status === 200);
  }
  return { ...process, ...client };
}

export function upload(sluice, text) {
  const part =
    'Content-Disposition: form-data; name="content"; filename="note.txt"\r\nContent-Type: text/plain';
  return sluice.post('/v1/files', `--edge\r\n${part}\r\n\r\n${text}\r\n--edge--\r\n`, {
    'content-type': 'multipart/form-data; boundary=edge',
  });
}
