import { clock, count } from '../format.ts';
import { Badge, Facts, Figures, Missing, Rows, Section, Title } from '../parts/basics.tsx';
import { PaceBadge, TargetBadges } from '../parts/health.tsx';
import { hasLimits, Limits } from '../parts/limits.tsx';
import { PauseNotice, TargetActions } from '../parts/pause.tsx';
import { Failures, ModelOutages, trafficFigures, type Upstream } from '../parts/targets.tsx';
import { Traffic } from '../parts/traffic.tsx';
import type { PageProps } from './page.ts';

function EndpointRow({ endpoint }: { endpoint: Upstream['endpoints'][number] }) {
  const { name, host, standby, state, error, down_since, held_keys, in_flight, sent_last_second, models } =
    endpoint;
  return (
    <li class="pair">
      <div>
        <h3>
          {host} <PaceBadge state={state} /> {standby && <Badge tone="plain">standby</Badge>}
        </h3>
        <Facts
          of={[
            `endpoint ${name}`,
            `${count(in_flight)} in flight`,
            `${count(sent_last_second)} sent in the last second`,
            down_since && `down since ${clock(down_since)}`,
            held_keys && `holding the jobs of ${held_keys.join(', ')}`,
            ...models.map(
              ({ model, paused_until }) =>
                paused_until && `${model ?? 'every call'} waits until ${clock(paused_until)}`,
            ),
          ]}
        />
        {error && <p class="bad">{error}</p>}
        <ModelOutages endpoints={[endpoint]} />
      </div>
      <div class="stack">
        <Limits of={endpoint} />
        {models.map((each) => (
          <Limits key={each.model} of={each} scope={each.model} />
        ))}
      </div>
    </li>
  );
}

export function UpstreamPage({ status, name, query, onChange }: PageProps) {
  const upstream = status.upstreams.find((each) => each.name === name);
  if (!upstream) return <Missing>There is no upstream named “{name}”.</Missing>;
  const { error, endpoints, sends, refusals, retries, tokens } = upstream;
  return (
    <>
      <Title
        kind="Upstream"
        actions={<TargetActions kind="upstream" target={upstream} onChange={onChange} />}
      >
        {name} <TargetBadges target={upstream} />
      </Title>
      <PauseNotice target={upstream} />
      {error && <p class="notice bad">{error}</p>}
      <Failures kind="upstream" target={upstream} />
      <Figures
        of={{
          ...trafficFigures(upstream),
          'Sent in all': count(sends),
          Refused: count(refusals),
          Retried: count(retries),
          Tokens: tokens > 0 && count(tokens),
        }}
      />
      <Traffic target={`upstream.${name}`} range={query.range} />
      {hasLimits(upstream) && (
        <Section title="Limits">
          <div class="card padded gauges">
            <Limits of={upstream} />
          </div>
        </Section>
      )}
      <Section title="Endpoints">
        <Rows ifNone="No worker has reported any.">
          {endpoints.map((endpoint) => (
            <EndpointRow key={endpoint.name} endpoint={endpoint} />
          ))}
        </Rows>
      </Section>
    </>
  );
}
