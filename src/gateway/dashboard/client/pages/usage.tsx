import type { UsageReport } from '../../../openapi/usage-replies.ts';
import { clock, count } from '../format.ts';
import { changeQuery, linkTo, withQuery } from '../location.ts';
import { type Column, Problem, Section, Segments, Table, Title } from '../parts/basics.tsx';
import { LimitGauge } from '../parts/limits.tsx';
import { usePolled } from '../polling.ts';
import type { PageProps } from './page.ts';

type Row = UsageReport['results'][number];

const periods = { 1: 'Today', 7: '7 days', 30: '30 days' };
const DAY_MS = 86_400_000;
const amounts = {
  calls: 'Calls',
  failed: 'Failed',
  input_tokens: 'Tokens in',
  output_tokens: 'Tokens out',
  total_tokens: 'Tokens in all',
};
const fields = Object.keys(amounts) as (keyof typeof amounts)[];

/** One row for each group, with the sums of its amounts. */
function sumBy(rows: Row[], groupOf: (row: Row) => unknown): Row[] {
  const sums = new Map<unknown, Row>();
  for (const row of rows) {
    const sum = sums.get(groupOf(row));
    if (sum) for (const field of fields) sum[field] += row[field];
    else sums.set(groupOf(row), { ...row });
  }
  return [...sums.values()];
}

const busiestFirst = (a: Row, b: Row) => b.total_tokens - a.total_tokens || b.calls - a.calls;

const tableOf = (rows: Row[], ...columns: Column<Row>[]) => (
  <Table
    rows={rows}
    columns={[
      ...columns,
      ...fields.map(
        (field): Column<Row> => ({ label: amounts[field], cell: (row) => count(row[field]), isNumber: true }),
      ),
    ]}
    ifNone="No calls in this time."
  />
);

export function UsagePage({ query: { days, key } }: PageProps) {
  const period = days && days in periods ? days : '7';
  const from = new Date(Date.now() - (Number(period) - 1) * DAY_MS).toISOString().slice(0, 10);
  const { data, error } = usePolled<UsageReport>(withQuery('v1/usage', { from, key }), 5000);
  const { results = [], limits = [] } = data ?? {};
  const keyCell = ({ key }: Row) =>
    key ? <a href={linkTo('usage', { days, key })}>{key}</a> : 'With no key';
  return (
    <>
      <Title
        kind={key ? 'Usage of the key' : undefined}
        actions={
          <>
            {key && (
              <a class="button" href={linkTo('jobs', { key })}>
                Its jobs
              </a>
            )}
            <Segments<string>
              label="Days shown"
              options={periods}
              value={period}
              onChange={(days) => changeQuery({ days })}
            />
          </>
        }
      >
        {key ?? 'Usage'}
      </Title>
      <Problem error={error} />
      {limits.length > 0 && (
        <Section title="Limits">
          <div class="card padded gauges">
            {limits.map(({ key, limit, used, count, resets_at }) => (
              <LimitGauge
                key={`${key} ${limit}`}
                label={`${key}: ${limit}${resets_at ? `, until ${clock(resets_at)}` : ''}`}
                used={used}
                allowed={count}
              />
            ))}
          </div>
        </Section>
      )}
      {data && (
        <>
          {!key && (
            <Section title="By key">
              {tableOf(sumBy(results, (row) => row.key).sort(busiestFirst), { label: 'Key', cell: keyCell })}
            </Section>
          )}
          <Section title="By target">
            {tableOf(
              sumBy(results, ({ target, model }) => `${target} ${model}`).sort(busiestFirst),
              {
                label: 'Target',
                cell: ({ target }) => (
                  <a href={linkTo(target.replace('.', 's/'))}>{target.replace('.', ' ')}</a>
                ),
              },
              { label: 'Model', cell: ({ model }) => model ?? '–' },
            )}
          </Section>
          <Section title="By day">
            {tableOf(
              sumBy(results, (row) => row.day),
              { label: 'Day, in UTC', cell: (row) => row.day },
            )}
          </Section>
        </>
      )}
    </>
  );
}
