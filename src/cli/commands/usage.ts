import type { Environment } from '../../core/config/config.ts';
import { stringifyJson } from '../../core/json.ts';
import type { UsageReport } from '../../gateway/openapi/usage-replies.ts';
import { type ClientFlags, connect } from '../client.ts';
import { formatTable, printable } from '../terminal.ts';

const FILTERS = ['from', 'to', 'key', 'target', 'model'] as const;
const HEADINGS = {
  calls: 'CALLS',
  failed: 'FAILED',
  input_tokens: 'INPUT',
  output_tokens: 'OUTPUT',
  estimated_tokens: 'ESTIMATED',
  total_tokens: 'TOKENS',
} as const;
const MEASURES = Object.keys(HEADINGS) as (keyof typeof HEADINGS)[];

type UsageFlags = ClientFlags & { json?: boolean } & Partial<Record<(typeof FILTERS)[number], string>>;

/** Numbers are grouped by thousands, and line up on the right under their headings. */
function tableOf(headings: string[], rows: (string | number)[][]): string[] {
  const cells = [headings, ...rows.map((row) => row.map((cell) => cell.toLocaleString('en')))];
  const widths = headings.map((_, column) =>
    typeof rows[0]?.[column] === 'number' ? Math.max(...cells.map((row) => row[column]?.length ?? 0)) : 0,
  );
  return formatTable(cells.map((row) => row.map((cell, column) => cell.padStart(widths[column] ?? 0))));
}

function describeCalls({ from, to, results }: UsageReport): string[] {
  if (results.length === 0) return [`No calls from ${from} to ${to} (UTC).`];
  const rows = results.map((row) => [
    ...[row.day, row.key ?? '-', row.target, row.model ?? '-'],
    ...MEASURES.map((measure) => row[measure]),
  ]);
  const totals = MEASURES.map((measure) => results.reduce((sum, row) => sum + row[measure], 0));
  const headings = ['DAY', 'KEY', 'TARGET', 'MODEL', ...Object.values(HEADINGS)];
  return [
    `Usage from ${from} to ${to} (UTC)`,
    '',
    ...tableOf(headings, [...rows, ['Total', '', '', '', ...totals]]),
  ];
}

function describeLimits({ limits }: UsageReport): string[] {
  if (limits.length === 0) return [];
  const rows = limits.map(({ key, limit, used, count, resets_at }) => [
    ...[key ?? '-', limit, used, Math.max(0, count - used)],
    resets_at?.replace('.000', '') ?? '-',
  ]);
  return ['', ...tableOf(['KEY', 'LIMIT', 'USED', 'LEFT', 'RESETS'], rows)];
}

export async function usage(flags: UsageFlags, environment: Environment): Promise<void> {
  const query = new URLSearchParams();
  for (const filter of FILTERS) if (flags[filter] !== undefined) query.set(filter, flags[filter]);
  const client = connect(flags, environment);
  const report = await client.read<UsageReport>(`/v1/usage?${query}`).finally(() => client.close());
  const lines = flags.json
    ? [printable(stringifyJson(report))]
    : [...describeCalls(report), ...describeLimits(report)];
  console.log(lines.join('\n'));
}
