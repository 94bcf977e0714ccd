// Prometheus's text format. The values come from Redis, so there is no registry to keep.
import type { readHistogram } from './histogram.ts';

export type Labels = Record<string, string>;
export type Sample = [labels: Labels, value: number];

const escaped = (value: string) => value.replace(/[\\"]/g, '\\$&').replaceAll('\n', '\\n');

function line(name: string, [labels, value]: Sample): string {
  const pairs = Object.entries(labels).map(([label, text]) => `${label}="${escaped(text)}"`);
  return `${name}${pairs.length > 0 ? `{${pairs.join(',')}}` : ''} ${value}\n`;
}

const heading = (name: string, type: string, help: string) =>
  `# HELP ${name} ${help}\n# TYPE ${name} ${type}\n`;

const family = (type: string) => (name: string, help: string, samples: Sample[]) =>
  heading(name, type, help) + samples.map((sample) => line(name, sample)).join('');

export const gauge = family('gauge');
export const counter = family('counter');

/** Bounds and sums are divided by `scale`. */
export function histogram(
  name: string,
  help: string,
  series: [Labels, ReturnType<typeof readHistogram>][],
  scale = 1,
): string {
  const lines = series.flatMap(([labels, { buckets, sum, count }]) => [
    ...buckets.map(({ bound, count }) =>
      line(`${name}_bucket`, [{ ...labels, le: bound === Infinity ? '+Inf' : String(bound / scale) }, count]),
    ),
    line(`${name}_sum`, [labels, sum / scale]),
    line(`${name}_count`, [labels, count]),
  ]);
  return heading(name, 'histogram', help) + lines.join('');
}
