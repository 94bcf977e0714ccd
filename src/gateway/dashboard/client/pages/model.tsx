import { describeAgreement } from '../../../../core/agreement.ts';
import { count, duration, percent, shortVersion } from '../format.ts';
import { linkTo } from '../location.ts';
import { Badge, type Column, Figures, Missing, Section, StateBadge, Table, Title } from '../parts/basics.tsx';
import { Deaths } from '../parts/deaths.tsx';
import { TargetBadges } from '../parts/health.tsx';
import { PauseNotice, TargetActions } from '../parts/pause.tsx';
import { StageGauge, StageLegend } from '../parts/stages.tsx';
import { type Model, ModelRemarks, trafficFigures } from '../parts/targets.tsx';
import { Traffic } from '../parts/traffic.tsx';
import type { PageProps } from './page.ts';

const time = (seconds: number | null) => (seconds === null ? '–' : duration(seconds));

const versionColumns: Column<Model['versions'][number]>[] = [
  {
    label: 'Version',
    cell: ({ number, version, error }) => (
      <>
        {number !== null && <strong>{number} </strong>}
        <code title={version}>{shortVersion(version)}</code>
        {error && <p class="bad">{error}</p>}
      </>
    ),
  },
  {
    label: 'State',
    cell: ({ state, retired }) => (
      <>
        <StateBadge state={state} /> {retired && <Badge tone="plain">retired</Badge>}
      </>
    ),
  },
  { label: 'Hosts', cell: ({ hosts }) => hosts.join(', ') || '–' },
  { label: 'Traffic', cell: ({ share }) => percent(share), isNumber: true },
  { label: 'Waiting', cell: ({ queued }) => count(queued), isNumber: true },
  { label: 'Succeeded', cell: ({ succeeded }) => count(succeeded), isNumber: true },
  {
    label: 'Failed',
    cell: ({ failed, succeeded }) =>
      failed > 0 ? (
        <span class="bad">{`${count(failed)} (${percent(failed / (failed + succeeded))})`}</span>
      ) : (
        '0'
      ),
    isNumber: true,
  },
  { label: 'Mean', cell: ({ mean_time }) => time(mean_time), isNumber: true },
  { label: '95% within', cell: ({ p95_time }) => time(p95_time), isNumber: true },
];

export function ModelPage({ status, name, query, onChange }: PageProps) {
  const model = status.models.find((each) => each.name === name);
  if (!model) return <Missing>There is no model named “{name}”.</Missing>;
  const { stages, precision, agreement, max_batch, loads } = model;
  const holders = status.slices.filter(({ models }) => models.includes(name));
  const deaths = status.deaths.filter((death) => death.model === name);
  return (
    <>
      <Title
        kind="Model"
        actions={
          <>
            <a class="button" href={linkTo('playground', { model: name })}>
              Try it
            </a>
            <TargetActions kind="model" target={model} onChange={onChange} />
          </>
        }
      >
        {name} <TargetBadges target={model} />
      </Title>
      <PauseNotice target={model} />
      <Figures
        of={{
          ...trafficFigures(model),
          'Largest batch': max_batch && count(max_batch),
          'Slices that hold it': `${holders.length} of ${status.slices.length}`,
          Loads: count(loads),
        }}
      />
      <div class="card padded halves">
        <div>
          <ModelRemarks model={model} />
          {precision && (
            <p>
              Runs in {precision}
              {agreement && `: ${describeAgreement(agreement)}`}.
            </p>
          )}
        </div>
        {stages && (
          <div class="stack">
            <StageGauge label="An average job" seconds={stages} />
            <StageLegend seconds={stages} />
          </div>
        )}
      </div>
      <Traffic target={`model.${name}`} range={query.range} />
      <Section title="Versions">
        <Table columns={versionColumns} rows={model.versions} ifNone="Its files have not been read yet." />
      </Section>
      {deaths.length > 0 && (
        <Section title="Crashes">
          <Deaths deaths={deaths} />
        </Section>
      )}
    </>
  );
}
