// Recent jobs and their deliveries.
/** @import { JobSummary as Job } from '../openapi/job-replies.ts' */
import { call } from './api.client.js';
import { badge, byId, chosenIn, html, updateList, withAttributes } from './dom.client.js';
import { clip, clock, duration, messageOf } from './format.client.js';

const [list, filter, failure] = [byId('jobs'), byId('only'), byId('jobs-error')];
const wordsByStatus = new Map([
  ['starting', 'queued'],
  ['processing', 'running'],
]);

/** @type {Job[]} */
let jobs = [];

/** @param {Job} job */
function actionOf({ id, completed_at, delivery }) {
  if (completed_at && !delivery) return html('span');
  const [action, label] = completed_at ? ['redeliver', 'Redeliver'] : ['cancel', 'Cancel'];
  return withAttributes(html('button', label), {
    type: 'button',
    value: `${id}/${action}`,
    'aria-label': `${label} ${id}`,
  });
}

/** @param {Job} job */
function deliveryOf({ delivery, receiver, completed_at }) {
  if (!delivery || !completed_at) return undefined;
  const { status, attempts, last_error, next_attempt_at } = delivery;
  const facts = [
    `to ${receiver}`,
    `${attempts} ${attempts === 1 ? 'attempt' : 'attempts'}`,
    last_error,
    next_attempt_at && `next at ${clock(next_attempt_at)}`,
  ];
  return html('p.muted', badge(status, `webhook ${status}`), ` ${facts.filter(Boolean).join(' · ')}`);
}

/** @param {Job} job */
function rowOf(job) {
  const { id, model, key, status, input, error, created_at, metrics } = job;
  const row = html(
    'li.job',
    html('div', badge(status, wordsByStatus.get(status))),
    html('div', html('strong', model), key && html('span.muted', ` ${key}`)),
    html(
      'div.what',
      html('code', input === undefined ? '(input not kept)' : clip(JSON.stringify(input), 200)),
      error && html('p.bad', clip(error, 400)),
      deliveryOf(job),
    ),
    html('span.took', metrics.total_time !== undefined && duration(metrics.total_time)),
    withAttributes(html('span.muted', created_at && clock(created_at)), { title: id }),
    actionOf(job),
  );
  return withAttributes(row, { id: `job-${id}`, tabindex: -1 });
}

/** Rows keep their places while a button is aimed at, or a click could land on another job. @param {Job[]} latest */
function show(latest, keepPlaces = list.querySelector('button:hover, button:focus') !== null) {
  jobs = keepPlaces ? jobs.map((job) => latest.find(({ id }) => id === job.id) ?? job) : latest;
  const focused = list.querySelector('li:focus-within');
  const ifNone = chosenIn(filter)
    ? 'None among the latest jobs.'
    : 'No jobs yet. Plain synchronous calls are not kept, so they are not listed.';
  updateList('jobs', jobs.map(rowOf), ifNone);
  if (focused && !focused.isConnected) document.getElementById(focused.id)?.focus({ preventScroll: true });
}

export async function refreshJobs() {
  const only = chosenIn(filter);
  /** @type {{results: Job[]}} */
  const { results } = await call(`v1/admin/predictions${only ? `?only=${only}` : ''}`);
  if (only === chosenIn(filter)) show(results);
}

/** @param {() => Promise<void>} act */
async function attempt(act) {
  failure.textContent = '';
  await act().catch((error) => {
    failure.textContent = messageOf(error);
  });
}

filter.addEventListener('change', () => attempt(refreshJobs));
list.addEventListener('click', ({ target }) => {
  if (!(target instanceof HTMLButtonElement)) return;
  attempt(async () => show([await call(`v1/admin/predictions/${target.value}`, { method: 'POST' })], true));
});
