// One prediction at a time, starting from the model's own example.
/** @import { Prediction } from '../openapi/replies.ts' */
import { call } from './api.client.js';
import { badge, bar, byId, chosenIn, html, update } from './dom.client.js';
import { clip, duration, messageOf, prettyJson } from './format.client.js';
import { stageBar, stageLegend } from './stages.client.js';

/** @typedef {{name: string, example: Record<string, unknown> | null}} Model */

const OUTPUT_LENGTH_MAX = 20_000;
const LABELS_MAX = 10;

const form = byId('playground', HTMLFormElement);
const chooser = byId('model', HTMLSelectElement);
const editor = byId('input', HTMLTextAreaElement);
const file = byId('file', HTMLInputElement);
const preview = byId('preview', HTMLImageElement);
const [modes, result] = [byId('modes'), byId('result')];

/** @type {Model[]} */
let models = [];
/** What has been typed or chosen in each mode. @type {Record<string, string | undefined>} */
let drafts = {};
let filledFrom = '';
let running = new AbortController();

const mode = () => chosenIn(modes) ?? 'json';

function showMode() {
  const isImage = mode() === 'image';
  editor.hidden = isImage;
  editor.value = isImage ? '' : (drafts[mode()] ?? '');
  byId('picture').hidden = !isImage;
  preview.hidden = !drafts.image?.startsWith('data:');
  if (!preview.hidden) preview.src = drafts.image ?? '';
}

function fillFromExample() {
  const model = models.find(({ name }) => name === chooser.value);
  if (JSON.stringify(model ?? null) === filledFrom) return;
  filledFrom = JSON.stringify(model ?? null);
  const example = model?.example ?? {};
  const [only, ...others] = Object.entries(example);
  drafts = { json: prettyJson(example) };
  if (others.length === 0 && typeof only?.[1] === 'string') drafts = { [only[0]]: only[1], ...drafts };

  const choices = [...modes.querySelectorAll('input')];
  for (const choice of choices) choice.disabled = drafts[choice.value] === undefined;
  const first = choices.find(({ disabled }) => !disabled);
  if (first) first.checked = true;
  modes.hidden = first?.value === 'json';
  byId('run', HTMLButtonElement).disabled = !model;
  file.value = '';
  running.abort();
  result.replaceChildren(
    html('p.empty', model ? 'The result will appear here.' : 'There is no model to run.'),
  );
  showMode();
}

export async function refreshPlayground() {
  /** @type {{data: Model[]}} */
  const { data } = await call('v1/models');
  models = data.map(({ name, example }) => ({ name, example }));
  update(
    chooser,
    models.map(({ name }) => new Option(name)),
  );
  fillFromExample();
}

/** JSON goes as it was typed, since parsing would round large integers. */
function inputText() {
  const draft = drafts[mode()] ?? '';
  if (mode() !== 'json') return JSON.stringify({ [mode()]: draft });
  JSON.parse(draft);
  return draft;
}

/** @param {unknown} output */
function labelsOf(output) {
  const items = Array.isArray(output) ? output.slice(0, LABELS_MAX) : [];
  if (!items.every((item) => typeof item?.label === 'string' && item.score >= 0 && item.score <= 1))
    return [];
  return items.map(({ label, score }) =>
    html(
      'div.gauge',
      html('span', label),
      html('span', `${(score * 100).toFixed(1)}%`),
      bar([['water', score]]),
    ),
  );
}

/** @param {Prediction} prediction */
function showPrediction({ status, error, output, metrics, queue_position }) {
  const { smoothing_time: smoothing, queue_time: queue, prepare_time: prepare } = metrics;
  const stages = { smoothing, queue, prepare, run: metrics.predict_time, finish: metrics.finish_time };
  const note = metrics.total_time === undefined ? `${queue_position} ahead` : duration(metrics.total_time);
  result.replaceChildren(html('p', badge(status), html('span.muted', ` ${note}`)));
  if (error) result.append(html('p.bad', error));
  if (status !== 'succeeded') return;
  const text = html('pre', clip(prettyJson(output), OUTPUT_LENGTH_MAX));
  result.append(stageBar(stages), stageLegend(stages), ...labelsOf(output), text);
}

/** @param {AbortSignal} signal */
async function run(signal) {
  result.replaceChildren(html('p.empty', 'Running…'));
  const body = `{"model":${JSON.stringify(chooser.value)},"input":${inputText()}}`;
  const headers = { prefer: 'wait=2', 'content-type': 'application/json' };
  /** @type {Prediction} */
  let prediction = await call('v1/predictions', { method: 'POST', headers, body, signal });
  showPrediction(prediction);
  while (!prediction.completed_at) {
    prediction = await call(`v1/predictions/${prediction.id}`, { headers, signal });
    showPrediction(prediction);
  }
}

form.addEventListener('submit', (event) => {
  event.preventDefault();
  running.abort();
  running = new AbortController();
  const { signal } = running;
  run(signal).catch((error) => signal.aborted || result.replaceChildren(html('p.bad', messageOf(error))));
});
editor.addEventListener('keydown', ({ key, ctrlKey, metaKey }) => {
  if (key === 'Enter' && (ctrlKey || metaKey)) form.requestSubmit();
});
editor.addEventListener('input', () => {
  drafts[mode()] = editor.value;
});
file.addEventListener('change', () => {
  const reader = new FileReader();
  reader.addEventListener('load', () => {
    drafts.image = String(reader.result);
    showMode();
  });
  if (file.files?.[0]) reader.readAsDataURL(file.files[0]);
});
chooser.addEventListener('change', fillFromExample);
modes.addEventListener('change', showMode);
