import { counted } from '../../../../core/text.ts';
import type { JobDetail, JobPage } from '../../../openapi/job-replies.ts';
import { linkTo, withQuery } from '../location.ts';
import { Problem, Section } from '../parts/basics.tsx';
import { usePolled } from '../polling.ts';
import { JobList } from './list.tsx';

/** A pipeline's latest steps, in the order in which it made them. */
export function Steps({ job }: { job: JobDetail }) {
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
