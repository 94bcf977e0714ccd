// A small time chart. Its legend gives the latest values, or those under the pointer.
/** @import { Point } from './series.client.js' */
import { html, svg } from './dom.client.js';
import { clock } from './format.client.js';

/** @typedef {{field: Exclude<keyof Point, 'at'>, label: string, tone: string}} Line */

const HEIGHT = 148;
const TOP = 16;
const BASE = HEIGHT - 20;
const SPAN_MS_MIN = 30_000;

/** The next round number whose half is round too. @param {number} value */
function ceiling(value) {
  const power = 10 ** Math.floor(Math.log10(value));
  return power * ([1, 1.2, 1.6, 2, 3, 4, 6, 8].find((step) => step * power >= value) ?? 10);
}

/** Splits at each missing value. @param {([x: number, y: number] | null)[]} places */
function runsOf(places) {
  /** @type {[x: number, y: number][][]} */
  const runs = [[]];
  for (const place of places) {
    if (place) runs.at(-1)?.push(place);
    else runs.push([]);
  }
  return runs.filter((run) => run.length > 0);
}

export class Chart {
  /** @type {Point[]} */
  #points = [];
  /** @type {number | undefined} */
  #pointerX;
  #legend = html('dl');
  #plot = html('div.plot');

  /**
   * @param {HTMLElement} figure
   * @param {{title: string, lines: Line[], format: (value: number) => string, least: number}} options
   */
  constructor(figure, options) {
    this.options = options;
    figure.append(html('figcaption', options.title), this.#legend, this.#plot);
    new ResizeObserver(() => this.#draw()).observe(this.#plot);
    this.#plot.addEventListener('pointermove', ({ offsetX }) => this.#point(offsetX));
    this.#plot.addEventListener('pointerleave', () => this.#point(undefined));
  }

  /** @param {Point[]} points */
  show(points) {
    this.#points = points;
    this.#draw();
  }

  /** @param {number | undefined} x */
  #point(x) {
    this.#pointerX = x;
    this.#draw();
  }

  #draw() {
    const { title, lines, format, least } = this.options;
    const [points, pointerX, width] = [this.#points, this.#pointerX, this.#plot.clientWidth];
    const end = points.at(-1)?.at ?? 0;
    const span = Math.max(SPAN_MS_MIN, end - (points[0]?.at ?? 0));
    const peak = Math.max(0, ...lines.flatMap(({ field }) => points.map((point) => point[field] ?? 0)));
    const top = ceiling(Math.max(least, peak));
    const xOf = (/** @type {Point} */ { at }) => width * (1 - (end - at) / span);
    const yOf = (/** @type {number} */ value) => BASE - ((BASE - TOP) * value) / top;
    const pointed = pointerX === undefined ? undefined : points.find((point) => xOf(point) >= pointerX);

    const shapes = lines.flatMap(({ field, tone }) =>
      runsOf(points.map((point) => (point[field] === null ? null : [xOf(point), yOf(point[field])]))).flatMap(
        (run) => [
          svg('path', { class: `area ${tone}`, d: `M${run[0]?.[0]},${BASE}L${run.join(' ')}V${BASE}z` }),
          svg('path', { class: `line ${tone}`, d: `M${run[0]}L${run.join(' ')}` }),
        ],
      ),
    );
    const ago = span < 120_000 ? `${Math.round(span / 1000)} s` : `${Math.round(span / 60_000)} min`;
    this.#plot.replaceChildren(
      svg(
        'svg',
        { height: HEIGHT, role: 'img', 'aria-label': `${title}: at most ${format(peak)} in the last ${ago}` },
        ...[0, top / 2, top].map((value) => svg('path', { class: 'rule', d: `M0,${yOf(value)}H${width}` })),
        ...shapes,
        ...[top / 2, top].map((value) => svg('text', { y: yOf(value) - 5 }, format(value))),
        pointed && svg('path', { class: 'cursor', d: `M${xOf(pointed)},${TOP}V${BASE}` }),
        svg('text', { y: HEIGHT - 3 }, `${ago} ago`),
        svg('text', { x: width, y: HEIGHT - 3, 'text-anchor': 'end' }, pointed ? clock(pointed.at) : 'now'),
      ),
    );
    this.#legend.replaceChildren(
      ...lines.map(({ field, label, tone }) => {
        const value = (pointed ?? points.at(-1))?.[field] ?? null;
        return html('div', html(`dt.key.${tone}`, label), html('dd', value === null ? '–' : format(value)));
      }),
    );
  }
}
