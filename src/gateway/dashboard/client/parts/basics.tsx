// The small parts that every page is made of. Children are always text or elements, never markup.
import type { ComponentChildren } from 'preact';
import { useId } from 'preact/hooks';
import { linkTo } from '../location.ts';

type Parent = { children?: ComponentChildren };
export type Verdict = 'good' | 'warn' | 'bad' | 'plain';
export type Tone = 'water' | 'amber' | 'violet' | 'rose' | 'slate' | 'red';

export const Badge = ({ tone, children }: Parent & { tone: Verdict }) => (
  <span class={`badge ${tone}`}>{children}</span>
);

const statesByVerdict: [Verdict, string[]][] = [
  ['good', ['ready', 'succeeded', 'delivered']],
  ['warn', ['loading', 'paused', 'pending', 'queued', 'running']],
  ['bad', ['failed', 'failing', 'offline', 'down']],
];

export function StateBadge({ state, children = state }: Parent & { state: string }) {
  const [tone = 'plain'] = statesByVerdict.find(([, states]) => states.includes(state)) ?? [];
  return <Badge tone={tone}>{children}</Badge>;
}

export const Problem = ({ error }: { error?: Error }) =>
  error ? (
    <p class="notice bad" role="alert">
      {error.message}
    </p>
  ) : null;

export const Missing = ({ children }: Parent) => (
  <p class="card missing">
    {children} <a href={linkTo('')}>Go to the overview.</a>
  </p>
);

export const Title = ({
  kind,
  actions,
  children,
}: Parent & { kind?: string; actions?: ComponentChildren }) => (
  <div class="title">
    <div>
      {kind && <p class="muted">{kind}</p>}
      <h1>{children}</h1>
    </div>
    <div class="controls">{actions}</div>
  </div>
);

export function Section({ title, aside, children }: Parent & { title: string; aside?: ComponentChildren }) {
  return (
    <section aria-label={title}>
      <div class="heading">
        <h2>{title}</h2>
        {aside}
      </div>
      {children}
    </section>
  );
}

export const Rows = ({ ifNone, children }: { ifNone?: string; children: ComponentChildren[] }) => (
  <ul class="card rows">{children.length > 0 ? children : <li class="empty">{ifNone}</li>}</ul>
);

/** One line of those facts that apply. */
export const Facts = ({ of }: { of: (string | false | null | undefined | 0)[] }) => (
  <p class="muted">{of.filter(Boolean).join(' · ')}</p>
);

/** Labelled values, without those that are absent. */
export const Figures = ({ of }: { of: Record<string, ComponentChildren> }) => (
  <dl class="card figures">
    {Object.entries(of).flatMap(([label, value]) =>
      value ? (
        <div key={label}>
          <dt class="muted">{label}</dt>
          <dd>{value}</dd>
        </div>
      ) : (
        []
      ),
    )}
  </dl>
);

/** Shares of 1. Their figures belong in text beside it. */
export const Bar = ({ parts }: { parts: [Tone, number][] }) => (
  <div class="bar">
    {parts.map(([tone, share]) => (
      <span key={tone} class={tone} style={{ width: `${Math.min(100, share * 100).toFixed(1)}%` }} />
    ))}
  </div>
);

export const Gauge = ({
  label,
  figure,
  parts,
}: {
  label: string;
  figure: string;
  parts: [Tone, number][];
}) => (
  <div class="gauge">
    <span class="muted">{label}</span>
    <span>{figure}</span>
    <Bar parts={parts} />
  </div>
);

interface SegmentsProps<Value extends string> {
  label: string;
  options: Record<Value, string>;
  value: string;
  onChange(value: Value): void;
}

export function Segments<Value extends string>({ label, options, value, onChange }: SegmentsProps<Value>) {
  const name = useId();
  return (
    <fieldset class="segments" aria-label={label}>
      {(Object.keys(options) as Value[]).map((option) => (
        <label key={option}>
          <input type="radio" name={name} checked={option === value} onChange={() => onChange(option)} />
          {options[option]}
        </label>
      ))}
    </fieldset>
  );
}

export interface Column<Row> {
  label: string;
  cell(row: Row): ComponentChildren;
  isNumber?: true;
}

/** At a phone's width each row becomes a card, and its cells carry their own labels. */
export function Table<Row>({
  columns,
  rows,
  ifNone,
}: {
  columns: Column<Row>[];
  rows: Row[];
  ifNone?: string;
}) {
  if (rows.length === 0) return <Rows ifNone={ifNone}>{[]}</Rows>;
  return (
    <div class="card">
      <table>
        <thead>
          <tr>
            {columns.map(({ label, isNumber }) => (
              <th key={label} scope="col" class={isNumber && 'number'}>
                {label}
              </th>
            ))}
          </tr>
        </thead>
        <tbody>
          {rows.map((row, index) => (
            <tr key={index}>
              {columns.map(({ label, cell, isNumber }) => (
                <td key={label} data-label={label} class={isNumber && 'number'}>
                  {cell(row)}
                </td>
              ))}
            </tr>
          ))}
        </tbody>
      </table>
    </div>
  );
}
