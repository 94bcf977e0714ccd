// The page's query is the API's own filter, so an address can be shared, or pasted after curl.
import { useEffect, useState } from 'preact/hooks';
import type { Status } from '../../../openapi/replies.ts';
import { changeQuery, linkTo, type Query } from '../location.ts';
import { Segments } from '../parts/basics.tsx';
import { statusWords } from '../parts/job-status.tsx';

const views = {
  all: 'All',
  starting: 'Queued',
  processing: 'Running',
  succeeded: 'Succeeded',
  error: 'Failed',
  canceled: 'Canceled',
  webhook: 'Webhooks',
};
const typedFilters = { key: 'Key', reply_status: 'Reply status', request_id: 'Job or request id' };
const SHOWN_BY_CONTROLS = ['status', 'only', 'model', 'upstream', ...Object.keys(typedFilters)];

/** Another filter starts again from the newest job. */
const changeFilter = (changes: Query) => changeQuery({ ...changes, cursor: null });

function chooseView(view: keyof typeof views): void {
  const isOnly = view === 'error' || view === 'webhook';
  changeFilter({ only: isOnly ? view : null, status: isOnly || view === 'all' ? null : view });
}

function chooseTarget(target: string): void {
  const [kind = '', name] = target.split(' ');
  changeFilter({ model: null, upstream: null, [kind]: name });
}

export function describeFilter({ status, only, ...rest }: Query): string {
  const state = status && (statusWords[status as keyof typeof statusWords] ?? status);
  const kind = only && (only === 'webhook' ? 'with a webhook' : 'failed');
  const others = Object.entries(rest).map(([name, value]) => `${name.replace('_', ' ')} ${value}`);
  return [state, kind, ...others].filter(Boolean).join(', ');
}

export function Filters({ filter, status }: { filter: Query; status: Status }) {
  const chosen = filter.model
    ? `model ${filter.model}`
    : filter.upstream
      ? `upstream ${filter.upstream}`
      : '';
  const targets = new Set([
    ...status.models.map(({ name }) => `model ${name}`),
    ...status.upstreams.map(({ name }) => `upstream ${name}`),
    ...(chosen ? [chosen] : []),
  ]);
  const others = Object.entries(filter).filter(([name]) => !SHOWN_BY_CONTROLS.includes(name));
  return (
    <search class="controls filters">
      <Segments
        label="Jobs to show"
        options={views}
        value={filter.status ?? filter.only?.replace('failed', 'error') ?? 'all'}
        onChange={chooseView}
      />
      <select
        aria-label="Model or upstream"
        value={chosen}
        onChange={(event) => chooseTarget(event.currentTarget.value)}
      >
        <option value="">Any target</option>
        {[...targets].map((target) => (
          <option key={target}>{target}</option>
        ))}
      </select>
      {Object.entries(typedFilters).map(([name, label]) => (
        <TypedFilter key={name} name={name} label={label} value={filter[name] ?? ''} />
      ))}
      {others.length > 0 && <span class="muted">{describeFilter(Object.fromEntries(others))}</span>}
      {Object.keys(filter).length > 0 && <a href={linkTo('jobs')}>Clear</a>}
    </search>
  );
}

/** It applies on Enter or on leaving it. Until then, a refresh of the list leaves what was typed alone. */
function TypedFilter({ name, label, value }: { name: string; label: string; value: string }) {
  const [typed, setTyped] = useState(value);
  useEffect(() => setTyped(value), [value]);
  return (
    <input
      type="text"
      aria-label={label}
      placeholder={label}
      spellcheck={false}
      autocapitalize="off"
      value={typed}
      onInput={({ currentTarget }) => setTyped(currentTarget.value)}
      onChange={({ currentTarget }) => changeFilter({ [name]: currentTarget.value.trim() })}
    />
  );
}
