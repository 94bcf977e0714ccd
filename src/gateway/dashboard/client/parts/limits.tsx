import { count } from '../format.ts';
import { Gauge } from './basics.tsx';

/** An upstream, one of its endpoints, or one model at an endpoint. */
interface Limited {
  use: { limit: string; used: number; allowed: number }[];
  sent_last_second: number;
  learnt_rate?: number | null;
  concurrency?: number;
  in_flight?: number;
}

export const LimitGauge = ({ label, used, allowed }: { label: string; used: number; allowed: number }) => (
  <Gauge
    label={label}
    figure={`${count(used)} of ${count(allowed)}`}
    parts={[[used >= 0.9 * allowed ? 'amber' : 'water', used / allowed]]}
  />
);

export const hasLimits = ({ use, learnt_rate, concurrency }: Limited) =>
  Boolean(use.length > 0 || learnt_rate || concurrency);

export function Limits({ of, scope }: { of: Limited; scope?: string | null }) {
  const { use, learnt_rate, sent_last_second, concurrency, in_flight = 0 } = of;
  const gauge = (label: string, used: number, allowed: number) => (
    <LimitGauge key={label} label={scope ? `${scope}: ${label}` : label} used={used} allowed={allowed} />
  );
  return (
    <>
      {use.map(({ limit, used, allowed }) => gauge(limit, used, allowed))}
      {learnt_rate ? gauge('A second, as learnt', sent_last_second, learnt_rate) : null}
      {concurrency ? gauge('In flight', in_flight, concurrency) : null}
    </>
  );
}
