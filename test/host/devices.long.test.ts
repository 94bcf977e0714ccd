import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { folderWith, signal } from '../support/processes.ts';
import { runSluice, startSluice } from '../support/sluice.ts';

// A runtime like Neuron's: it takes every device that it can see, and aborts if one is already held.
const runtime = `
import fcntl, os, pathlib, time

EXAMPLES = [{"n": 1}, {"n": 2}]
HERE = pathlib.Path(__file__).parent
DEVICES = os.environ.get("SIMULATED_DEVICES", ",".join(map(str, range(16)))).split(",")
HELD = [open(HERE / f"device-{device}", "w") for device in DEVICES]
for file in HELD:
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError:
        (HERE / "claimed-twice").touch()
        os.abort()


def load(options):
    return options["name"]


def predict(name, inputs):
    time.sleep(0.02 * len(inputs))
    return [{"model": name, "input": item, "devices": DEVICES} for item in inputs]
`;

const models = Object.fromEntries(
  ['a', 'b'].map((name) => [name, { source: 'runtime.py', options: { name }, max_batch: 2 }]),
);
const sixteen = { devices: 16, device_env: 'SIMULATED_DEVICES', exclusive: true, max_models: 1 };

test.each([
  [4, 4],
  [8, 2],
  [16, 1],
])('16 devices run as %i × %i, through swaps and restarts', async (count, devices_each) => {
  const config = { models, slices: { ...sixteen, count, devices_each } };
  const sluice = await startSluice('serve', { config, files: { 'runtime.py': runtime } });
  const slices = async () => (await sluice.get('/v1/status')).body.slices;
  const allHold = (what) =>
    sluice.until(
      async () => (await slices()).every(({ live, models }) => live && what(models)),
      undefined,
      180_000,
    );
  await allHold((models) => models.length === 1);
  const shares = (await slices()).map(({ devices }) => devices.join());
  expect(
    shares
      .join()
      .split(',')
      .map(Number)
      .sort((a, b) => a - b),
  ).toEqual([...new Array(16).keys()]);

  async function flood(model, meanwhile) {
    const created = await Promise.all([...new Array(300).keys()].map((n) => sluice.create(model, { n })));
    expect(created.filter(({ status }) => status !== 201).map(({ text }) => text)).toEqual([]);
    await meanwhile?.();
    for (const [n, { body }] of created.entries()) {
      const { output } = await sluice.finished(body.id);
      expect(output).toMatchObject({ model, input: { n } });
      expect(shares).toContain(output.devices.join());
    }
  }
  const engines = new Set(sluice.pidsOf('python'));
  await flood('a');
  await flood('b');
  expect(sluice.pidsOf('python').filter((pid) => !engines.has(pid))).not.toEqual([]);

  await flood('a', () => signal(sluice.pidsOf('python')[0], 'SIGKILL'));
  await flood('b', async () => {
    for (const { pid } of (await slices()).slice(0, 4)) signal(pid, 'SIGKILL');
  });
  await allHold(() => true);
  expect(existsSync(join(sluice.folder, 'claimed-twice'))).toBe(false);
  expect(await sluice.stop()).toBe(0);
});

test('the simulation does catch slices that share a device', async () => {
  const slices = { ...sixteen, devices: 1, slices_per_device: 2 };
  const sluice = await startSluice('serve', {
    config: { models, slices },
    files: { 'runtime.py': runtime },
    ready: false,
  });
  await sluice.until(() => existsSync(join(sluice.folder, 'claimed-twice')));
  await sluice.until(async () =>
    (await sluice.get('/v1/status')).body.deaths.some(({ signal }) => signal === 'SIGABRT'),
  );
  expect(await sluice.stop()).toBe(0);
});

test('5 × 4 is refused at start', async () => {
  const toml = 'models.a.source = "a.py"\n[slices]\ndevices = 16\ncount = 5\ndevices_each = 4';
  const sluice = await runSluice(['serve'], { cwd: folderWith({ 'sluice.toml': toml }) });
  expect(await sluice.exited).toBe(1);
  expect(sluice.output()).toContain('5 slices × 4 devices = 20 devices, but there are 16');
});
