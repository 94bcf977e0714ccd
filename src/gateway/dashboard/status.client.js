// Models, slices, upstreams and deaths.
/** @import { Status } from '../openapi/replies.ts' */
import { call } from './api.client.js';
import { badge, bar, byId, html, update, updateList } from './dom.client.js';
import { clock, count, duration, mebibytes } from './format.client.js';
import { stageBar, stageLegend, totalOf } from './stages.client.js';

const LATELY_MS = 600_000;

/** @param {(string | false | null | 0)[]} parts */
const facts = (...parts) => html('p.muted', parts.filter(Boolean).join(' · '));

/** @param {{queued: number, running: number, oldest_age: number}} traffic */
const backlogOf = ({ queued, running, oldest_age }) => [
  `${count(queued)} waiting`,
  `${count(running)} running`,
  oldest_age >= 1 && `oldest ${duration(oldest_age)}`,
];

/** @param {string} label @param {HTMLElement} drawn @param {string} figure */
const gauge = (label, drawn, figure) =>
  html('div.gauge', html('span.muted', label), html('span', figure), drawn);

/** @param {Status['models'][number]} model */
function modelRow(model) {
  const { name, state, error, bottleneck, stages, loads, max_batch, unbatched_because } = model;
  return html(
    'li.model',
    html(
      'div',
      html('h3', name, badge(state)),
      facts(
        ...backlogOf(model),
        max_batch !== null && max_batch > 1 && `batches up to ${max_batch}`,
        `loaded ${loads}×`,
      ),
    ),
    html('div', stages && gauge('An average job', stageBar(stages), duration(totalOf(stages)))),
    html(
      'div',
      error && html('p.bad', error),
      bottleneck ? html('p', bottleneck) : !error && html('p.muted', 'No jobs lately.'),
      unbatched_because && html('p.muted', `Runs unbatched: ${unbatched_because}`),
    ),
  );
}

/** @param {Status['slices'][number]} slice */
function sliceRow({ id, cores, pinned, devices, live, models, busy }) {
  return html(
    'li.pair',
    html(
      'div',
      html('h3', id, !live && badge('down')),
      facts(
        `${cores.length === 1 ? 'core' : 'cores'} ${cores.join(', ')}`,
        !pinned && 'not pinned',
        devices.length > 0 && `devices ${devices.join(', ')}`,
        models.length > 0 ? `holds ${models.join(', ')}` : 'no model loaded',
      ),
    ),
    gauge('Busy', bar([['water', busy]]), `${Math.round(busy * 100)}%`),
  );
}

/** @param {string} label @param {number} used @param {number} allowed */
const limitGauge = (label, used, allowed) =>
  gauge(
    label,
    bar([[used >= 0.9 * allowed ? 'amber' : 'water', used / allowed]]),
    `${count(used)} of ${count(allowed)}`,
  );

/** @param {Status['upstreams'][number]} upstream */
function upstreamRow(upstream) {
  const { name, state, use, concurrency, in_flight, sent_last_second, learnt_rate, paused_until, refusals } =
    upstream;
  return html(
    'li.pair',
    html(
      'div',
      html('h3', name, badge(state)),
      facts(
        ...backlogOf(upstream),
        refusals && `${count(refusals)} refused`,
        paused_until && `paused until ${clock(paused_until)}`,
      ),
    ),
    html(
      'div',
      ...use.map(({ limit, used, allowed }) => limitGauge(limit, used, allowed)),
      learnt_rate !== null && limitGauge('A second, as learnt', sent_last_second, learnt_rate),
      concurrency !== undefined && limitGauge('In flight', in_flight, concurrency),
    ),
  );
}

/** @param {Status['deaths'][number]} death */
function deathRow(death) {
  const { process, model, signal, stderr, peak_memory_bytes: peak, memory_limit_bytes: limit } = death;
  return html(
    'li',
    html(
      'h3',
      model ? `${model}'s ${process}` : process,
      badge('failed', signal ?? `exit ${death.exit_code}`),
    ),
    facts(
      clock(death.at),
      `while ${death.phase}`,
      death.slice !== undefined && `slice ${death.slice}`,
      peak && `peak memory ${mebibytes(peak)}${limit ? ` of ${mebibytes(limit)}` : ''}`,
    ),
    html('p', `${death.cause} ${death.fix}`),
    stderr.length > 0 && html('details', html('summary', 'Its last output'), html('pre', stderr.join('\n'))),
  );
}

/** @param {Status} status */
function healthOf({ models, upstreams }) {
  const states = [...models, ...upstreams].map(({ state }) => state);
  const broken = states.filter((state) => ['failed', 'offline', 'down'].includes(state)).length;
  if (broken === states.length) return badge('down', 'Nothing can be served');
  if (broken > 0) return badge('paused', `${broken} of ${states.length} cannot be served`);
  return states.includes('loading') ? badge('loading', 'Loading') : badge('ready', 'Serving');
}

export async function refreshStatus() {
  /** @type {Status} */
  const status = await call('v1/status');
  update(byId('health'), [healthOf(status)]);
  byId('lately').hidden = !status.deaths.some(({ at }) => Date.parse(at) > Date.now() - LATELY_MS);
  updateList(
    'models',
    status.models.map(modelRow),
    'No models yet. Run “sluice serve model.onnx”, or add [models] to sluice.toml.',
  );
  updateList(
    'slices',
    status.slices.map(sliceRow),
    'No slice is running. Jobs for a known model wait for one.',
  );
  updateList(
    'upstreams',
    status.upstreams.map(upstreamRow),
    'None. Add [upstreams] to pace calls to a rate-limited API.',
  );
  updateList('deaths', status.deaths.map(deathRow), 'No process has died on the hosts that are running.');
  return status;
}

byId('stage-legend').append(stageLegend());
