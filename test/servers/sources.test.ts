import { chmodSync, writeFileSync } from 'node:fs';
import { basename, join } from 'node:path';
import { expect, test } from 'vitest';
import { parseConfig } from '../../src/core/config/parse.ts';
import { listensEverywhere } from '../../workers/engine/server/port.ts';
import { startHub } from '../sources/mock-hub.ts';
import { resolved } from '../support/hub.ts';
import { folderWith } from '../support/processes.ts';

const bin = folderWith({ 'llama-server': '' });
chmodSync(join(bin, 'llama-server'), 0o755);
const environment = { PATH: bin };
const resolve = (settings) => resolved(settings, { environment });

test('a command’s version follows its words and the weights that it names, and not its log', async () => {
  const source = folderWith({
    'a.gguf': '1',
    'hf/config.json': '{}',
    'hf/m.safetensors': '1',
    'out.log': '',
  });
  const command = ['llama-server', '--model=a.gguf', 'hf', '--log-file', 'out.log', '{port}'];
  const versionAfter = async (file, words = command) => {
    writeFileSync(join(source, file), '2');
    return (await resolve({ source, command: words })).version;
  };
  const { version } = await resolve({ source, command });
  expect(await versionAfter('out.log')).toBe(version);
  const later = [
    await versionAfter('a.gguf'),
    await versionAfter('hf/m.safetensors'),
    await versionAfter('out.log', [...command, '-c']),
  ];
  expect(new Set([version, ...later]).size).toBe(4);
});

test('each mistake is named, with its fix', async () => {
  const source = folderWith({ 'a.GGUF': 'GGUF', 'lfs.gguf': 'version https://git-lfs', 'm.py': '' });
  const gguf = join(source, 'a.GGUF');
  const command = ['llama-server', '{port}'];
  await expect(resolved({ source: gguf }, { environment: {} })).rejects.toThrow(/brew install llama\.cpp/);
  for (const [settings, message] of [
    [{ source: join(source, 'lfs.gguf') }, /not a GGUF file/],
    [{ source }, /several GGUF files: a.GGUF, lfs.gguf. Choose one with `file`/],
    [{ source: gguf, max_tokens: 5 }, /`max_tokens` does not apply.*`options`/],
    [{ source: gguf, command }, /the folder that it runs in/],
    [{ source, command: ['vllm serve --port {port}'] }, /not found.*each argument as another/],
    [{ source, command, endpoint: '/x', options: { a: 1 } }, /Remove `options`/],
    [{ source: join(source, 'm.py'), concurrency: 2 }, /`concurrency` is for a model with a `command`/],
  ])
    await expect(resolve(settings)).rejects.toThrow(message);

  const parse = (lines) => () => parseConfig(`[models.chat]\n${lines}`, { role: 'serve', environment: {} });
  expect(parse('command = ["llama-server"]')).toThrow(/command: expected \{port\}/);
  expect(parse('command = ["x", "{port}"]\nready = "health"')).toThrow(/ready: expected a path/);
  expect(parse('concurrency = 4')).toThrow(/source: missing/);
});

test('of a repository of GGUF files, only the parts of the chosen one are fetched', async () => {
  const parts = ['q4-00001-of-00002.gguf', 'q4-00002-of-00002.gguf'];
  const hub = await startHub({
    'a/b': Object.fromEntries([...parts, 'q8.gguf'].map((f) => [f, `GGUF${f}`])),
  });
  const options = { environment: { ...environment, ...hub.environment } };
  const model = await resolved({ source: 'hf:a/b', file: parts[0] }, options);
  expect([model.runtime, basename(model.path)]).toEqual(['server', parts[0]]);
  expect([...new Set(hub.fetched())].sort()).toEqual(parts);
});

test('a listener on every address is told from one on loopback', () => {
  const listening = (address) =>
    `   0: ${address}:ADCD ${'0'.repeat(address.length)}:0000 0A 00000000:00000000`;
  const addresses = ['0'.repeat(8), '0'.repeat(32), '0100007F', `${'0'.repeat(24)}01000000`];
  expect(addresses.map((address) => listensEverywhere(0xadcd, listening(address)))).toEqual([
    true,
    true,
    false,
    false,
  ]);
  expect(listensEverywhere(80, listening('00000000'))).toBe(false);
});
