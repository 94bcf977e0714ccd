import { BARE, COLD } from './contests.ts';
import { describe, figure } from './journal.ts';
import { BURST, PATIENCE_MS } from './lifecycle.ts';
import { median } from './measure.ts';
import { BULLMQ } from './polled.ts';
import { SERVERS } from './servers.ts';
import { judge, ROWS, TARGETS } from './targets.ts';

const EVERYONE = [...SERVERS, BARE, BULLMQ, COLD];
const nameOf = (id) => EVERYONE.find((server) => server.id === id).name;
const heading = (row) => `${ROWS[row].title} (${ROWS[row].unit})`;
const total = (entries, field) => entries.reduce((sum, entry) => sum + (entry[field] ?? 0), 0);

function table(head, rows) {
  const line = (cells) => `| ${cells.join(' | ')} |`;
  return rows.length > 0 && [line(head), `|${'---|'.repeat(head.length)}`, ...rows.map(line)].join('\n');
}

/** A row for each server and a column for each of `rows`, leaving out those with nothing to show. */
function byServer(journal, rows, cell) {
  const cellOf = (row, id) => journal.of(row, id).length > 0 && cell(journal.of(row, id));
  const columns = rows.filter((row) => EVERYONE.some(({ id }) => cellOf(row, id)));
  const lines = EVERYONE.map(({ id, name }) => [name, ...columns.map((row) => cellOf(row, id) || '')]);
  return table(
    ['Server', ...columns.map(heading)],
    lines.filter((line) => line.slice(1).some(Boolean)),
  );
}

function spread(entries) {
  const [{ row }] = entries;
  const values = entries.map(({ value }) => value);
  const [low, high] = [figure(Math.min(...values), row), figure(Math.max(...values), row)];
  const refused = total(entries, 'refused');
  return `${figure(median(values), row)}${low === high ? '' : ` (${low} to ${high})`}${refused ? `, ${refused} refused` : ''}`;
}

const verdictLine = ({ row, ours, rival, rivalRow, theirs, ratio, bound, held, absent }) => [
  heading(row),
  figure(ours, row),
  rival
    ? `${nameOf(rival)}: ${figure(theirs)}${rivalRow === row ? '' : ` on "${ROWS[rivalRow].title}"`}`
    : '',
  ratio?.toFixed(2) ?? '',
  bound,
  `${held ? 'held' : '**missed**'}${absent.length > 0 ? ` (not run: ${absent.map(nameOf).join(', ')})` : ''}`,
];

/** The run as Markdown. It held if every judged target did, no answer was wrong and no server dropped out. */
export function tables(journal) {
  const { entries, failures, plan } = journal;
  const figureOf = (row, id) => median(journal.of(row, id).map(({ value }) => value));
  const verdicts = TARGETS.map((target) => judge(target, figureOf)).filter(Boolean);
  const kills = entries.filter(({ row }) => row === 'kill');
  const problems = [
    ...Object.entries(failures).map(([id, why]) => `${nameOf(id)} dropped out: ${why.split('\n')[0]}`),
    ...entries
      .filter(({ wrong }) => wrong)
      .map(({ row, server, wrong }) => `${nameOf(server)} gave ${wrong} wrong answers in "${row}".`),
  ];
  const parts = [
    table(['Work', 'Sluice', 'Best rival', 'Ratio', 'Target', 'Verdict'], verdicts.map(verdictLine)),
    `Interleaved rounds: ${plan.rounds}. Each figure is their median, with the range. Memory and start are measured once for peers other than Triton.`,
    byServer(journal, ['mixed', 'short', 'rate', 'tiny', 'lone'], spread),
    byServer(journal, ['int8', 'cosineMean', 'cosineLeast', 'cosineAlone'], spread),
    byServer(journal, ['slow', 'resnet', 'polled', 'memory', 'start'], spread),
    table(
      [
        'Server',
        `Lost of a burst of ${BURST} when a model process is killed (no answer in ${PATIENCE_MS / 1000} s)`,
        'Answers afterwards',
      ],
      kills.map(({ server, value, servesAfter }) => [nameOf(server), value, servesAfter ? 'yes' : 'no']),
    ),
  ];
  const settings = byServer(journal, ['mixed', 'short', 'int8', 'tiny', 'lone'], ([{ setting }]) =>
    describe(setting),
  );
  if (settings)
    parts.push("Each peer's setting, as workers × batch size. Sluice runs on its defaults.", settings);
  if (plan.servers.includes('triton'))
    parts.push("Triton runs the model in its Python backend, the only one in PyPI's build.");
  return {
    markdown: `${[...parts, ...problems].filter(Boolean).join('\n\n')}\n`,
    held: problems.length === 0 && verdicts.every(({ held }) => held),
  };
}
