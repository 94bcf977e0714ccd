// A time chart. Its legend gives the latest values, or those under the pointer.
import { useEffect, useLayoutEffect, useRef, useState } from 'preact/hooks';
import uPlot from 'uplot';
import { clock, duration } from '../format.ts';
import type { Tone } from './basics.tsx';

export interface Line {
  label: string;
  tone: Tone;
  values: (number | null)[];
  /** It is drawn only where it leaves zero. */
  isRare?: true;
}

interface ChartProps {
  title: string;
  /** In seconds. */
  times: number[];
  lines: Line[];
  format(value: number): string;
  /** The least that the two axes span. */
  least: { seconds: number; value: number };
}

const HEIGHT = 156;
const darkMode = matchMedia('(prefers-color-scheme: dark)');

/** A canvas cannot read the theme's variables. */
function colourOf(element: HTMLElement, name: string, opacity = 1): string {
  element.style.color = `rgb(from var(--${name}) r g b / ${opacity})`;
  return getComputedStyle(element).color;
}

/** A value between two gaps has no line to show it. */
const lonePoints: uPlot.Series.Points.Filter = ({ data }, line) => {
  const values = [...(data[line] ?? [])];
  return values.flatMap((value, at) =>
    value !== null && (values[at - 1] ?? values[at + 1]) == null ? at : [],
  );
};

const dataOf = ({ times, lines }: ChartProps): uPlot.AlignedData => [
  times,
  ...lines.map(({ values, isRare }) =>
    isRare ? values.map((value, at) => (value || values[at - 1] || values[at + 1] ? value : null)) : values,
  ),
];

function optionsFor(
  element: HTMLElement,
  props: () => ChartProps,
  onPoint: (index?: number) => void,
): uPlot.Options {
  const { lines, format } = props();
  const font = `11px ${getComputedStyle(element).fontFamily}`;
  const axis = { font, stroke: colourOf(element, 'muted'), ticks: { show: false } };
  return {
    width: element.clientWidth,
    height: HEIGHT,
    padding: [8, 4, 0, 0],
    legend: { show: false },
    cursor: { y: false, drag: { x: false }, sync: { key: 'traffic' } },
    hooks: { setCursor: [({ cursor }) => onPoint(cursor.idx ?? undefined)] },
    scales: {
      x: {
        range: (_, first, last) => [
          Math.min(first, (props().times.at(-1) ?? last) - props().least.seconds),
          props().times.at(-1) ?? last,
        ],
      },
      y: { range: (_, __, peak) => [0, Math.max(props().least.value, 1.08 * peak)] },
    },
    axes: [
      {
        ...axis,
        size: 22,
        space: 80,
        grid: { show: false },
        values: (_, times, __, ___, step) =>
          times.map((time) =>
            new Date(time * 1000).toLocaleTimeString([], {
              hourCycle: 'h23',
              timeStyle: step < 60 ? 'medium' : 'short',
            }),
          ),
      },
      {
        ...axis,
        size: 46,
        space: 36,
        grid: { stroke: colourOf(element, 'border'), width: 1 },
        values: (_, values) => values.map((value) => (value === 0 ? '0' : format(value))),
      },
    ],
    series: [
      {},
      ...lines.map(({ tone }) => ({
        width: 2,
        stroke: colourOf(element, tone),
        fill: colourOf(element, tone, 0.12),
        points: { show: false, filter: lonePoints, size: 4, fill: colourOf(element, tone) },
      })),
    ],
  };
}

export function Chart(props: ChartProps) {
  const { title, times, lines, format } = props;
  const [pointed, setPointed] = useState<number>();
  const holder = useRef<HTMLDivElement>(null);
  const plot = useRef<uPlot>(undefined);
  const latest = useRef(props);
  latest.current = props;

  useLayoutEffect(() => {
    const element = holder.current as HTMLDivElement;
    function create(): void {
      plot.current?.destroy();
      plot.current = new uPlot(
        optionsFor(element, () => latest.current, setPointed),
        dataOf(latest.current),
        element,
      );
    }
    create();
    const resizes = new ResizeObserver(() =>
      plot.current?.setSize({ width: element.clientWidth, height: HEIGHT }),
    );
    resizes.observe(element);
    darkMode.addEventListener('change', create);
    return () => {
      darkMode.removeEventListener('change', create);
      resizes.disconnect();
      plot.current?.destroy();
    };
  }, []);
  useEffect(() => plot.current?.setData(dataOf(latest.current)), [times]);

  const peaks = lines.map(
    ({ label, values }) => `${label} at most ${format(Math.max(0, ...values.map(Number)))}`,
  );
  const span = duration((times.at(-1) ?? 0) - (times[0] ?? 0));
  const pointedAt = pointed === undefined ? undefined : times[pointed];
  return (
    <figure class="card chart" aria-label={title}>
      <figcaption>
        {title} <span class="muted">{pointedAt && clock(pointedAt * 1000)}</span>
      </figcaption>
      <dl>
        {lines.map(({ label, tone, values }) => {
          const value = values.at(pointed ?? -1) ?? null;
          return (
            <div key={label}>
              <dt class={`key ${tone}`}>{label}</dt>
              <dd>{value === null ? '–' : format(value)}</dd>
            </div>
          );
        })}
      </dl>
      <div ref={holder} class="plot" role="img" aria-label={`In the last ${span}: ${peaks.join(', ')}`} />
    </figure>
  );
}
