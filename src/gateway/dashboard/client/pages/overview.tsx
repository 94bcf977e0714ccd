import type { Status } from '../../../openapi/replies.ts';
import { clock, count } from '../format.ts';
import { linkTo } from '../location.ts';
import { Facts, Gauge, Rows, Section, StateBadge } from '../parts/basics.tsx';
import { Deaths } from '../parts/deaths.tsx';
import { TargetBadges } from '../parts/health.tsx';
import { Limits } from '../parts/limits.tsx';
import { StageGauge, StageLegend } from '../parts/stages.tsx';
import {
  backlogFacts,
  Failures,
  type Model,
  ModelOutages,
  ModelRemarks,
  type Upstream,
} from '../parts/targets.tsx';
import { Traffic } from '../parts/traffic.tsx';
import type { PageProps } from './page.ts';

const DEATHS_SHOWN = 3;

function ModelRow({ model }: { model: Model }) {
  const { name, stages, max_batch, versions, precision } = model;
  return (
    <li class="model">
      <div>
        <h3>
          <a href={linkTo(`models/${name}`)}>{name}</a>
          <TargetBadges target={model} />
        </h3>
        <Facts
          of={[
            ...backlogFacts(model),
            max_batch !== null && max_batch > 1 && `batches up to ${max_batch}`,
            versions.length > 1 && `${versions.length} versions`,
            precision,
          ]}
        />
      </div>
      <div>{stages && <StageGauge label="An average job" seconds={stages} />}</div>
      <ModelRemarks model={model} />
    </li>
  );
}

function SliceRow({ slice }: { slice: Status['slices'][number] }) {
  const { id, cores, pinned, devices, live, models, busy } = slice;
  return (
    <li class="pair">
      <div>
        <h3>
          {id} {!live && <StateBadge state="down" />}
        </h3>
        <Facts
          of={[
            `${cores.length === 1 ? 'core' : 'cores'} ${cores.join(', ')}`,
            !pinned && 'not pinned',
            devices.length > 0 && `devices ${devices.join(', ')}`,
            models.length > 0 ? `holds ${models.join(', ')}` : 'no model loaded',
          ]}
        />
      </div>
      <Gauge label="Busy" figure={`${Math.round(busy * 100)}%`} parts={[['water', busy]]} />
    </li>
  );
}

function UpstreamRow({ upstream }: { upstream: Upstream }) {
  const { name, error, endpoints, paused_until, refusals } = upstream;
  return (
    <li class="pair">
      <div>
        <h3>
          <a href={linkTo(`upstreams/${name}`)}>{name}</a>
          <TargetBadges target={upstream} />
        </h3>
        <Facts
          of={[
            ...backlogFacts(upstream),
            endpoints.length > 1 &&
              `${endpoints.filter(({ state }) => state !== 'down').length} of ${endpoints.length} endpoints up`,
            refusals && `${count(refusals)} refused`,
            paused_until && `told to wait until ${clock(paused_until)}`,
          ]}
        />
        {error && <p class="bad">{error}</p>}
        <ModelOutages endpoints={endpoints} />
        <Failures kind="upstream" target={upstream} />
      </div>
      <div class="stack">
        <Limits of={upstream} />
      </div>
    </li>
  );
}

export function OverviewPage({ status: { models, slices, upstreams, deaths, reloads }, query }: PageProps) {
  return (
    <>
      <h1 class="unseen">Overview</h1>
      {reloads.flatMap(({ host, at, error }) =>
        error ? (
          <p key={host} class="notice bad">
            The reload of {host} at {clock(at)} failed. {error}
          </p>
        ) : (
          []
        ),
      )}
      <Traffic range={query.range} />
      <Section title="Models" aside={<StageLegend />}>
        <Rows ifNone="No models yet. Run “sluice serve model.onnx”, or add [models] to sluice.toml.">
          {models.map((model) => (
            <ModelRow key={model.name} model={model} />
          ))}
        </Rows>
      </Section>
      <div class="halves">
        <Section title="Slices">
          <Rows ifNone="No slice is running. Jobs for a known model wait for one.">
            {slices.map((slice) => (
              <SliceRow key={slice.id} slice={slice} />
            ))}
          </Rows>
        </Section>
        <Section title="Upstreams">
          <Rows ifNone="None. Add [upstreams] to pace calls to a rate-limited API.">
            {upstreams.map((upstream) => (
              <UpstreamRow key={upstream.name} upstream={upstream} />
            ))}
          </Rows>
        </Section>
      </div>
      <Section
        title="Crashes"
        aside={deaths.length > DEATHS_SHOWN && <a href={linkTo('crashes')}>All {deaths.length}</a>}
      >
        <Deaths deaths={deaths.slice(0, DEATHS_SHOWN)} />
      </Section>
    </>
  );
}
