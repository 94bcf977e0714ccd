// Whether `sluice tune` picks a split within 5% of the best in a full sweep, which shares no code with it.
import { availableParallelism } from 'node:os';
import { parse, stringify } from 'smol-toml';
import { plantedRuntime, ran } from '../../test/cli/support.ts';
import { MINILM } from '../../test/support/hub.ts';
import { range } from '../../test/support/loops.ts';
import { folderWith } from '../../test/support/processes.ts';
import { startSluice } from '../../test/support/sluice.ts';
import { requestBytes } from '../http.ts';
import { closedLoop, percentile, rate } from '../load.ts';
import { report } from '../report.ts';

const words = 'water river stone field light north house green early small bridge over under long road'.split(
  ' ',
);
const textOf = (n) =>
  range(4 + ((n * 7) % 40))
    .map((place) => words[(n + place * place) % words.length])
    .join(' ');
const cores = availableParallelism();

const cases = {
  minilm: {
    model: { source: MINILM },
    inputs: range(200).map((n) => ({ text: textOf(n) })),
    callers: Math.max(64, 16 * cores),
    rounds: 3,
    splits: range(cores).flatMap((each) =>
      range(Math.floor(cores / (each + 1))).map((count) => ({ count: count + 1, cores_each: each + 1 })),
    ),
  },
  // 100, 200, 333, 250 and 160 rows a second, from one wide slice to sixteen narrow ones.
  devices: {
    model: { source: 'runtime.py', max_batch: 2, options: { ms: { 16: 10, 8: 10, 4: 12, 2: 32, 1: 100 } } },
    slices: { devices: 16, device_env: 'SIMULATED_DEVICES' },
    inputs: range(10).map((n) => ({ n })),
    callers: 256,
    rounds: 1,
    splits: [16, 8, 4, 2, 1].map((each) => ({ count: 16 / each, devices_each: each })),
  },
};

const files = { 'runtime.py': plantedRuntime };
const nameOf = ({ count, cores_each, devices_each }) => `${count} × ${cores_each ?? devices_each}`;

async function sweepOnce({ model, slices, inputs, callers }, split) {
  const config = { models: { m: { ...model, resident: true } }, slices: { ...slices, ...split } };
  const sluice = await startSluice('serve', { config, files });
  const isLoaded = async () =>
    (await sluice.get('/v1/status')).body.slices.every(({ models }) => models.length > 0);
  await sluice.until(isLoaded);
  const requests = inputs.map((input) => requestBytes('POST', '/predictions/m', input));
  const samples = await closedLoop({
    port: sluice.port,
    request: (n) => requests[n % requests.length],
    callers,
    ms: 6000,
  });
  await sluice.stop();
  return rate(samples, 2000, 6000);
}

async function compare(title, setting) {
  const { model, slices = {}, inputs, rounds, splits } = setting;
  const cwd = folderWith({
    ...files,
    'sluice.toml': stringify({ models: { m: model }, slices }),
    'in.jsonl': inputs.map((input) => JSON.stringify(input)).join('\n'),
  });
  const { code, stdout, stderr } = await ran(['tune', 'm', 'in.jsonl', '--duration', '3s'], { cwd });
  if (code !== 0) throw new Error(stdout + stderr);
  console.log(`${stdout.split('\n\n')[0]}\n`);
  const picked = nameOf(parse(stdout.slice(stdout.indexOf('[slices]'))).slices);

  const rates = splits.map(() => []);
  for (const _ of range(rounds)) {
    for (const [index, split] of splits.entries()) rates[index].push(await sweepOnce(setting, split));
  }
  const swept = new Map(splits.map((split, index) => [nameOf(split), percentile(rates[index], 0.5)]));
  const share = swept.get(picked) / Math.max(...swept.values());
  return [
    ...[...swept].map(([split, perSecond]) => [`${title}: sweep, ${split}, a second`, perSecond]),
    [`${title}: tune picked ${picked}, % of the best`, 100 * share, '95% or more', share >= 0.95],
  ];
}

export default async function run() {
  const held = [
    report(await compare('MiniLM', cases.minilm)),
    report(await compare('16 devices', cases.devices)),
  ];
  return held.every(Boolean);
}
