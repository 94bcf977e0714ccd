import { counted } from '../../../../core/text.ts';
import type { JobDetail, JobPage } from '../../../openapi/job-replies.ts';
import { linkTo, withQuery } from '../location.ts';
import { Problem, Section, Title } from '../parts/basics.tsx';
import { usePolled } from '../polling.ts';
import { JobList } from './list.tsx';

/** A pipeline's latest steps, in the order in which it made them. */
export function Steps({ job }: { job: Pick<JobDetail, 'id' | 'completed_at'> }) {
  const filter = { parent: job.id };
  const { data, error, refresh } = usePolled<JobPage>(withQuery('v1/admin/predictions', filter));
  return (
    <Section title="Steps" aside={data?.next && <a href={linkTo('jobs', filter)}>All steps</a>}>
      <Problem error={error} />
      {data && (
        <JobList
          jobs={[...data.results].reverse()}
          summary={counted(data.total ?? data.results.length, 'step')}
          ifNone={job.completed_at ? 'It made none, or they are no longer kept.' : 'It has made none yet.'}
          onChange={refresh}
        />
      )}
    </Section>
  );
}

/** A job that cannot be read may be a pipeline's call whose steps have outlasted it. */
export function MissingJob({ id, error }: { id: string; error: Error }) {
  const { data } = usePolled<JobPage>(withQuery('v1/admin/predictions', { parent: id }), 60_000);
  if (!data?.results.length) return <Problem error={error} />;
  return (
    <>
      <Title kind="Pipeline call">
        <code>{id}</code>
      </Title>
      <p class="notice">Only its steps are kept. A plain call is not listed unless it fails.</p>
      <Steps job={{ id, completed_at: null }} />
    </>
  );
}
