import { formatBytes } from '../../../../core/text.ts';
import type { Status } from '../../../openapi/replies.ts';
import { clock, count } from '../format.ts';
import { Badge, Facts, Rows } from './basics.tsx';
import { TextBlock } from './text-block.tsx';

type Death = Status['deaths'][number];

function DeathRow({ death }: { death: Death }) {
  const { process, model, signal, stderr, peak_memory_bytes: peak, memory_limit_bytes: limit } = death;
  return (
    <li>
      <h3>
        {model ? `${model}'s ${process}` : process}
        <Badge tone="bad">{signal ?? `exit ${death.exit_code}`}</Badge>
        {death.count > 1 && <Badge tone="plain">{count(death.count)} times</Badge>}
      </h3>
      <Facts
        of={[
          clock(death.at),
          death.count > 1 && `first at ${clock(death.first_at)}`,
          `while ${death.phase}`,
          death.slice && `slice ${death.slice}`,
          peak && `peak memory ${formatBytes(peak)}${limit ? ` of ${formatBytes(limit)}` : ''}`,
        ]}
      />
      <p>
        {death.cause} {death.fix}
      </p>
      {stderr.length > 0 && (
        <details>
          <summary>Its last output</summary>
          <TextBlock text={stderr.join('\n')} />
        </details>
      )}
    </li>
  );
}

export const Deaths = ({ deaths }: { deaths: Death[] }) => (
  <Rows ifNone="No process has died in the last week.">
    {deaths.map((death) => (
      <DeathRow key={`${death.first_at} ${death.model}`} death={death} />
    ))}
  </Rows>
);
