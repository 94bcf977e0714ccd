// The three charts. Their history starts when the page opens.
/** @import { Activity } from '../openapi/replies.ts' */
/** @import { Reading } from './series.client.js' */
import { call } from './api.client.js';
import { Chart } from './chart.client.js';
import { byId, update } from './dom.client.js';
import { count, duration } from './format.client.js';
import { pointBetween } from './series.client.js';

const HISTORY_MS = 300_000;

const chooser = byId('target', HTMLSelectElement);
const charts = [
  new Chart(byId('rates'), {
    title: 'Jobs a second',
    lines: [
      { field: 'arrivals', label: 'arriving', tone: 'amber' },
      { field: 'completions', label: 'finishing', tone: 'water' },
    ],
    format: count,
    least: 10,
  }),
  new Chart(byId('backlog'), {
    title: 'Backlog',
    lines: [{ field: 'backlog', label: 'jobs waiting', tone: 'violet' }],
    format: count,
    least: 10,
  }),
  new Chart(byId('latency'), {
    title: 'Latency of models',
    lines: [
      { field: 'median', label: 'median', tone: 'water' },
      { field: 'tail', label: '95th percentile', tone: 'rose' },
    ],
    format: duration,
    least: 0.01,
  }),
];

/** @type {Reading[]} */
let readings = [];

function draw() {
  const points = readings.flatMap((after, index) => {
    const before = readings[index - 1];
    return before ? pointBetween(before, after, chooser.value) : [];
  });
  for (const chart of charts) chart.show(points);
}

export async function refreshActivity() {
  /** @type {Activity} */
  const activity = await call('v1/admin/activity');
  const now = Date.now();
  readings = [...readings.filter(({ at }) => at > now - HISTORY_MS && at < now), { ...activity, at: now }];
  const options = activity.targets.map(({ target }) => new Option(target.replace('.', ' '), target));
  update(chooser, [new Option('Everything', ''), ...options]);
  draw();
}

chooser.addEventListener('change', draw);
