// Graphs built from safetensors against PyTorch's exports of the same models, and what building one costs.
import { readFileSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { serveEach, workloads } from '../../test/derive/pretrained.ts';
import { downloaded, exported, MINILM } from '../../test/support/hub.ts';
import { range } from '../../test/support/loops.ts';
import { cleanUp, folderWith } from '../../test/support/processes.ts';
import { startSluice } from '../../test/support/sluice.ts';
import { engineRates } from '../engine-rates.ts';
import { percentile } from '../load.ts';
import { report } from '../report.ts';

const REPOSITORY = 'sentence-transformers/all-MiniLM-L6-v2';
const STARTS = 3;
/** Loaded into every process. The builder ends too soon for its memory to be read from outside. */
const NOTE_PEAK = `if (process.argv[1].endsWith('derive.js')) {
  const fs = require('fs');
  process.on('exit', () => fs.writeFileSync(__dirname + '/status', fs.readFileSync('/proc/self/status')));
}`;

async function speed(task, { source, inputs }) {
  const isExported = source === MINILM;
  const served = await serveEach(inputs, {
    exported: { source: isExported ? source : await exported(source.slice('hf:'.length)) },
    built: { source: isExported ? `hf:${REPOSITORY}` : source, file: 'model.safetensors' },
  });
  const { rates } = await engineRates(served, ['exported', 'built'], inputs);
  await cleanUp();
  const ratio = rates.built / rates.exported;
  return [
    [`${task}: exported, requests a CPU second`, rates.exported],
    [`${task}: built, requests a CPU second`, rates.built],
    [`${task}: built ÷ exported`, ratio, '1 or more', ratio >= 1],
  ];
}

/** From the command to its first answer. `folder` holds its data folder. */
async function timeStart(folder) {
  const began = performance.now();
  const sluice = await startSluice('serve', {
    folder,
    config: { models: { embed: { source: `hf:${REPOSITORY}`, file: 'model.safetensors' } } },
    env: { HF_HUB_OFFLINE: '1', NODE_OPTIONS: `--require ${join(folder, 'note-peak.cjs')}` },
  });
  const { status, text } = await sluice.predict('embed', { text: 'Hello' });
  if (status !== 200) throw new Error(text);
  const ms = performance.now() - began;
  sluice.child.kill();
  await sluice.exited;
  return ms;
}

async function building() {
  const weightBytes = statSync(
    join(await downloaded(REPOSITORY, ['model.safetensors']), 'model.safetensors'),
  ).size;
  const [firsts, warms, peaks] = [[], [], []];
  for (const _ of range(STARTS)) {
    const folder = folderWith({ 'note-peak.cjs': NOTE_PEAK });
    firsts.push(await timeStart(folder));
    peaks.push(1024 * /VmHWM:\s+(\d+)/.exec(readFileSync(join(folder, 'status'), 'utf8'))[1]);
    warms.push(await timeStart(folder));
  }
  const [first, warm, peak] = [percentile(firsts, 0.5), percentile(warms, 0.5), Math.max(...peaks)];
  return [
    ['first start, ms', first],
    ['warm start, ms', warm],
    ['first ÷ warm', first / warm, '3 or less', first <= 3 * warm],
    ['peak memory of the build, MiB', peak / 2 ** 20],
    ['peak ÷ weights', peak / weightBytes, '3 or less', peak <= 3 * weightBytes],
  ];
}

export default async function run() {
  const rows = [];
  for (const [task, workload] of Object.entries(workloads)) rows.push(...(await speed(task, workload)));
  return report([...rows, ...(await building())]);
}
