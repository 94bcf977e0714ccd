// p99 latency against arrival rate. It has no background, and its colours read on white and on black.
import { range } from '../../test/support/loops.ts';
import { P99_MS_MAX } from './ladder.ts';
import { median } from './measure.ts';

const [WIDTH, HEIGHT] = [820, 420];
const PLOT = { left: 64, right: 610, top: 40, bottom: 368 };
const MS_TICKS = [10, 25, 50, 100, 250, 500, 1000, 2500];
const INK = '#7b838c';
const COLOURS = [
  '#2f81f7',
  '#2f81f7',
  '#e0692b',
  '#a371f7',
  '#2ea065',
  '#d4589c',
  '#b08a12',
  '#1a9fae',
  '#8c8c8c',
];
/** So that colour is not all that tells the peers apart. */
const DASHES = ['none', '6 3', 'none', '6 3', '2 3', 'none', '6 3', '2 3', '8 3 2 3'];

function element(name, attributes, content = '') {
  const shown = (value) => (typeof value === 'number' ? Number(value.toFixed(2)) : value);
  const list = Object.entries(attributes).map(([key, value]) => ` ${key}="${shown(value)}"`);
  return `<${name}${list.join('')}>${content}</${name}>`;
}

const text = (x, y, content, anchor = 'middle', more = {}) =>
  element('text', { x, y, 'text-anchor': anchor, ...more }, content);

/** `[arrivals a second, median p99]`, by rate. */
function curveOf(entries) {
  const rates = [...new Set(entries.map(({ perSecond }) => perSecond))].sort((a, b) => a - b);
  const valuesAt = (rate) => entries.filter(({ perSecond }) => perSecond === rate).map(({ value }) => value);
  return rates.map((rate) => [rate, median(valuesAt(rate))]);
}

function rateTicks(highest) {
  const unit = 10 ** Math.floor(Math.log10(highest / 8));
  const step = [1, 2, 5, 10].map((times) => times * unit).find((size) => highest / size <= 8);
  return range(Math.ceil(highest / step) + 1).map((n) => n * step);
}

export function latencyChart(journal, servers) {
  const { left, right, top, bottom } = PLOT;
  const curves = servers.map(({ id }) => curveOf(journal.of('latency', id)));
  const ticks = rateTicks(Math.max(8, ...curves.flat().map(([rate]) => rate)));
  const [msLow, msHigh] = [MS_TICKS[0], MS_TICKS.at(-1)];
  const x = (rate) => left + ((right - left) * rate) / ticks.at(-1);
  const share = (ms) => Math.log(Math.min(msHigh, Math.max(msLow, ms)) / msLow) / Math.log(msHigh / msLow);
  const y = (ms) => bottom - (bottom - top) * share(ms);

  const grid = MS_TICKS.flatMap((ms) => [
    element('path', {
      d: `M${left} ${y(ms).toFixed(1)}H${right}`,
      stroke: INK,
      opacity: ms === P99_MS_MAX ? 0.9 : 0.22,
    }),
    text(left - 8, y(ms) + 4, ms === msHigh ? `≥ ${ms}` : ms, 'end'),
  ]);
  const series = servers.map(({ name, isPeer }, index) => {
    const colour = COLOURS[index];
    const pen = {
      fill: 'none',
      stroke: colour,
      'stroke-width': isPeer ? 1.6 : 3,
      'stroke-dasharray': DASHES[index],
    };
    const points = curves[index].map(([rate, ms]) => `${x(rate).toFixed(1)},${y(ms).toFixed(1)}`);
    const keyY = top + 6 + index * 22;
    return [
      element('polyline', { points: points.join(' '), ...pen, 'stroke-linejoin': 'round' }),
      ...curves[index].map(([rate, ms]) =>
        element('circle', { cx: x(rate), cy: y(ms), r: isPeer ? 2.5 : 4, fill: colour }),
      ),
      element('path', { d: `M${right + 18} ${keyY}h28`, ...pen }),
      text(right + 54, keyY + 4, name, 'start'),
    ];
  });
  const title = 'p99 latency against load: MiniLM on text of mixed lengths';
  const body = [
    element('title', {}, title),
    text(left, 20, title, 'start', { 'font-size': 15, 'font-weight': 600 }),
    ...grid,
    ...ticks.map((rate) => text(x(rate), bottom + 20, rate)),
    text((left + right) / 2, HEIGHT - 8, 'Arrivals a second'),
    text(-(top + bottom) / 2, 14, 'p99, ms (log scale)', 'middle', { transform: 'rotate(-90)' }),
    // Sluice comes first in the key, and is drawn last.
    ...series.toReversed().flat(),
  ];
  const frame = { xmlns: 'http://www.w3.org/2000/svg', viewBox: `0 0 ${WIDTH} ${HEIGHT}`, role: 'img' };
  const font = { 'font-family': 'system-ui, sans-serif', 'font-size': 13, fill: INK };
  return `${element('svg', { ...frame, ...font }, `\n${body.join('\n')}\n`)}\n`;
}
