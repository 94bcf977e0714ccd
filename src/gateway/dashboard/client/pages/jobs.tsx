import { counted } from '../../../../core/text.ts';
import type { JobPage } from '../../../openapi/job-replies.ts';
import { BulkActions } from '../jobs/bulk.tsx';
import { Filters } from '../jobs/filters.tsx';
import { JobList } from '../jobs/list.tsx';
import { linkTo, withQuery } from '../location.ts';
import { Problem, Title } from '../parts/basics.tsx';
import { usePolled } from '../polling.ts';
import type { PageProps } from './page.ts';

const PAGE_SIZE = '50';

export function JobsPage({ status, query: { cursor, limit = PAGE_SIZE, ...filter } }: PageProps) {
  const path = withQuery('v1/admin/predictions', { ...filter, cursor, limit });
  const { data, error, refresh } = usePolled<JobPage>(path);
  const older = data?.next && new URL(data.next).searchParams.get('cursor');
  const isFiltered = Object.keys(filter).length > 0;
  return (
    <>
      <Title actions={<BulkActions filter={filter} />}>Jobs</Title>
      <Filters filter={filter} status={status} />
      <Problem error={error} />
      {data && (
        <JobList
          key={path}
          jobs={data.results}
          summary={
            data.total === null
              ? `${counted(data.results.length, 'job')} on this page`
              : counted(data.total, 'job')
          }
          ifNone={
            isFiltered || cursor
              ? `No job ${older ? 'matched among the newest. Older ones may.' : 'matches.'}`
              : 'No jobs yet. A plain call is listed only if it fails.'
          }
          onChange={refresh}
        />
      )}
      <nav class="controls" aria-label="More jobs">
        {cursor && (
          <a class="button" href={linkTo('jobs', filter)} onClick={() => scrollTo(0, 0)}>
            Newest
          </a>
        )}
        {older && (
          <a
            class="button"
            href={linkTo('jobs', { ...filter, cursor: older })}
            onClick={() => scrollTo(0, 0)}
          >
            Older
          </a>
        )}
      </nav>
    </>
  );
}
