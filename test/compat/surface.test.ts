// Whatever the release showed to users is still there. Additions pass.
import { stringify } from 'smol-toml';
import { beforeAll, describe, expect, test } from 'vitest';
import { folderWith, root } from '../support/processes.ts';
import { webhookSecret } from '../support/receiver.ts';
import { commandsOf, settingsOf, typeErrorsOf } from './probe-cli.ts';
import { probeService } from './probe-http.ts';
import { printedBy, recorded, run } from './support.ts';

const released = recorded('surface');

const missing = (facts, today = []) => facts.filter((fact) => !today.includes(fact));
const missingByName = (groups, today) =>
  Object.entries(groups).flatMap(([name, facts]) =>
    missing(facts, today[name]).map((fact) => `${name}: ${fact}`),
  );

describe('a running service', () => {
  let today;
  beforeAll(async () => {
    today = await probeService(root, recorded('files'));
  });

  test('answers each route with the released status, headers and fields', () => {
    expect(missingByName(released.replies, today.replies)).toEqual([]);
  });

  test.each(['documentedRoutes', 'errorCodes', 'metrics', 'variables'])('keeps the released %s', (kind) => {
    expect(missing(released[kind], today[kind])).toEqual([]);
  });
});

test('each command keeps its arguments and flags', async () => {
  expect(missingByName(released.commands, await commandsOf(root))).toEqual([]);
});

test('a handler written for the released types compiles', async () => {
  expect(await typeErrorsOf(root)).toBe('');
});

describe('settings', () => {
  /** A value for each setting that has neither a default nor choices. */
  const samples = {
    models_dir: 'models',
    'server.public_url': 'https://sluice.example',
    'server.cors': ['*'],
    'server.default_model': 'a',
    'redis.url': 'redis://127.0.0.1:1',
    'slices.count': 1,
    'slices.cores_each': 1,
    'slices.max_models': 1,
    'slices.memory_limit': '1GB',
    'slices.devices': ['0', '1'],
    'models.NAME.source': './model.onnx',
    'models.NAME.file': 'model.onnx',
    'models.NAME.normalize': true,
    'models.NAME.max_tokens': 8,
    'models.NAME.top_k': 1,
    'models.NAME.handler': './handler.ts',
    'models.NAME.options': { any: [1] },
    'models.NAME.example': { x: [1] },
    'upstreams.NAME.url': 'http://127.0.0.1:1/v1?a=b',
    'upstreams.NAME.limits': ['10/10s', '9 tokens/min', '9 input tokens/h', '9 output tokens/d'],
    'upstreams.NAME.concurrency': 1,
    'upstreams.NAME.headers': { authorization: 'Bearer ${UNSET_IN_TESTS:-key}' },
    'upstreams.NAME.margin': '50ms',
    'keys.NAME.secret': 'secret',
    'keys.NAME.rate': '50/s',
    'keys.NAME.max_bytes': '1MiB',
    'keys.NAME.models': ['a'],
    'keys.NAME.upstreams': ['a'],
    'keys.NAME.webhook_secrets': [webhookSecret()],
    'webhooks.allow': ['127.0.0.1:9000', 'hooks.internal', '10.0.0.0/8'],
    'webhooks.secrets': [webhookSecret()],
  };
  const paths = Object.keys(released.settings);
  function valueFor(path, choice = 0) {
    const { default: initial, choices } = released.settings[path];
    return choices?.[choice % choices.length] ?? samples[path] ?? JSON.parse(initial);
  }

  /** The file also has one unknown key, so that `serve` lists all that it refuses and starts nothing. */
  async function expectAccepted(entries, env) {
    const config = { no_such_setting: 1 };
    for (const [path, value] of entries) {
      const keys = path.split('.');
      let table = config;
      for (const key of keys.slice(0, -1)) table = table[key] ??= {};
      table[keys.at(-1)] = value;
    }
    const cwd = folderWith({ 'sluice.toml': stringify(config) });
    const lines = (await printedBy(run(root, ['serve'], { cwd, env }))).trim().split('\n');
    expect(lines).toEqual([expect.stringContaining('no_such_setting')]);
  }

  test('each is accepted, with each of its choices', async () => {
    const most = Math.max(...paths.map((path) => released.settings[path].choices?.length ?? 1));
    for (let choice = 0; choice < most; choice++) {
      await expectAccepted(paths.map((path) => [path, valueFor(path, choice)]));
    }
  });

  test('each keeps its default', () => {
    const today = settingsOf(root);
    const defaults = (settings) => Object.fromEntries(paths.map((path) => [path, settings[path]?.default]));
    // A pool's `endpoints` may stand in place of `url`, and a `command` in place of `source`.
    expect(defaults(today)).toEqual({
      ...defaults(released.settings),
      'models.NAME.source': '""',
      'upstreams.NAME.url': '',
    });
  });

  // The file's values are wrong, so it passes only where a variable has replaced them.
  const WRONG = -1.5;

  test('each outside a named table has its variable', async () => {
    const fixed = paths.filter((path) => !path.includes('NAME'));
    const env = fixed.map((path) => [
      `SLUICE_${path.replace('.', '_').toUpperCase()}`,
      String(valueFor(path)),
    ]);
    await expectAccepted(
      fixed.map((path) => [path, WRONG]),
      Object.fromEntries(env),
    );
  });

  test('PORT, REDIS_URL, SLUICE_CONFIG and SLUICE_MODEL are read', async () => {
    await expectAccepted(
      ['server.port', 'redis.url', 'queue.max_bytes'].map((path) => [path, WRONG]),
      { PORT: '1', REDIS_URL: samples['redis.url'], SLUICE_CONFIG: 'queue.max_bytes = "1GB"' },
    );
    const serve = run(root, ['serve'], { cwd: folderWith(), env: { SLUICE_MODEL: 'absent.onnx' } });
    expect(await printedBy(serve)).toContain('absent.onnx');
  });
});
