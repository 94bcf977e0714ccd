// The charts, from the history that the server keeps.
import { useMemo } from 'preact/hooks';
import type { History } from '../../../openapi/replies.ts';
import { count, duration } from '../format.ts';
import { changeQuery, withQuery } from '../location.ts';
import { usePolled } from '../polling.ts';
import { Problem, Section, Segments } from './basics.tsx';
import { Chart } from './chart.tsx';

type Point = History['points'][number];

const ranges = { '5m': '5 min', '1h': 'Hour', '24h': 'Day' };
const STEPS_LEAST = 30;
/** Counts that cover more than this many steps were not watched as they came, so no line leads to them. */
const GAP_STEPS = 5;

function seriesOf({ step, points }: History) {
  const times: number[] = [];
  const rows: (Point | null)[] = [];
  for (const point of points) {
    const [time, last] = [Date.parse(point.at) / 1000, times.at(-1)];
    if (last && time - last > GAP_STEPS * step) {
      times.push(last + step);
      rows.push(null);
    }
    times.push(time);
    rows.push(point);
  }
  const values = (read: (point: Point) => number | null) => rows.map((row) => row && read(row));
  const rate = (field: 'accepted' | 'finished' | 'failed') => values((point) => point[field] / point.seconds);
  return { times, values, rate, seconds: STEPS_LEAST * step };
}

export function Traffic({ target, range }: { target?: string; range?: string | null }) {
  const path = withQuery('v1/admin/history', { range: range ?? '5m', target });
  const { data, error } = usePolled<History>(path, range && range !== '5m' ? 5000 : 1000);
  const { times, values, rate, seconds } = useMemo(() => seriesOf(data ?? { step: 1, points: [] }), [data]);
  return (
    <Section
      title="Traffic"
      aside={
        <Segments
          label="Time shown"
          options={ranges}
          value={range ?? '5m'}
          onChange={(range) => changeQuery({ range })}
        />
      }
    >
      {!data && <Problem error={error} />}
      <div class="charts">
        <Chart
          title="Jobs a second"
          times={times}
          lines={[
            { label: 'arriving', tone: 'amber', values: rate('accepted') },
            { label: 'finishing', tone: 'water', values: rate('finished') },
            { label: 'failing', tone: 'red', values: rate('failed'), isRare: true },
          ]}
          format={count}
          least={{ seconds, value: 1 }}
        />
        <Chart
          title="Backlog"
          times={times}
          lines={[{ label: 'jobs waiting', tone: 'violet', values: values((point) => point.backlog) }]}
          format={count}
          least={{ seconds, value: 10 }}
        />
        {!target?.startsWith('upstream.') && (
          <Chart
            title={target ? 'Latency' : 'Latency of models'}
            times={times}
            lines={[
              { label: 'median', tone: 'water', values: values((point) => point.median_time) },
              { label: '95th percentile', tone: 'rose', values: values((point) => point.p95_time) },
            ]}
            format={duration}
            least={{ seconds, value: 0.01 }}
          />
        )}
      </div>
    </Section>
  );
}
