import { useEffect } from 'preact/hooks';
import { prettyJson } from '../json.ts';
import { changeQuery } from '../location.ts';
import { Missing, Problem, Segments, Title } from '../parts/basics.tsx';
import { TargetBadges } from '../parts/health.tsx';
import type { Model } from '../parts/targets.tsx';
import { exampleFor, fieldsOf, mistakeIn, withoutBlankLines } from '../playground/draft.ts';
import { FieldEditor } from '../playground/fields.tsx';
import { Result } from '../playground/result.tsx';
import { refuse, resume, run } from '../playground/run.ts';
import { updateSession, useSession } from '../playground/session.ts';
import { usePolled } from '../polling.ts';
import type { PageProps } from './page.ts';

interface Description {
  task: string | null;
  example: unknown;
  streams: boolean | null;
}

const modes = { fields: 'Fields', json: 'JSON' };

function Workbench({ model: { name } }: { model: Model }) {
  // An example can be large, and changes only with the version.
  const { data, error } = usePolled<Description>(`v1/models/${name}`, (last) =>
    last?.example ? 30_000 : 2000,
  );
  const session = useSession(name);
  useEffect(() => resume(name), [name]);
  if (!data) return <Problem error={error} />;

  const draft = session.draft ?? prettyJson(data.example ?? exampleFor(data.task));
  const fields = fieldsOf(draft);
  const shownFields = session.mode !== 'json' && fields;

  function submit(event: Event): void {
    event.preventDefault();
    updateSession(name, { draft });
    const mistake = mistakeIn(draft);
    if (mistake) refuse(name, mistake);
    else
      run(
        name,
        shownFields ? JSON.stringify(withoutBlankLines(shownFields)) : draft,
        data?.streams !== false,
      );
  }

  return (
    <div class="card playground">
      <form
        aria-label={`Input of ${name}`}
        onSubmit={submit}
        onKeyDown={(event) => event.key === 'Enter' && (event.ctrlKey || event.metaKey) && submit(event)}
      >
        <div class="controls">
          {fields && (
            <Segments
              label="Edit as"
              options={modes}
              value={session.mode ?? 'fields'}
              onChange={(mode) => updateSession(name, { mode })}
            />
          )}
          <button type="button" onClick={() => updateSession(name, { draft: undefined, mode: undefined })}>
            Use the example
          </button>
          <button type="submit" class="primary" title="Ctrl+Enter">
            Run
          </button>
        </div>
        {shownFields ? (
          <FieldEditor
            fields={shownFields}
            onChange={(next) => updateSession(name, { draft: prettyJson(next) })}
          />
        ) : (
          <textarea
            aria-label="Input"
            spellcheck={false}
            value={draft}
            onInput={({ currentTarget }) => updateSession(name, { draft: currentTarget.value, mode: 'json' })}
          />
        )}
      </form>
      <Result session={session} />
    </div>
  );
}

export function PlaygroundPage({ status: { models }, query }: PageProps) {
  const model = query.model ? models.find(({ name }) => name === query.model) : models[0];
  if (!model)
    return (
      <Missing>
        {query.model ? `There is no model named “${query.model}”.` : 'There is no model to run.'}
      </Missing>
    );
  return (
    <>
      <Title
        actions={
          <>
            <TargetBadges target={model} />
            <select
              aria-label="Model"
              value={model.name}
              onChange={({ currentTarget }) => changeQuery({ model: currentTarget.value })}
            >
              {models.map(({ name }) => (
                <option key={name}>{name}</option>
              ))}
            </select>
          </>
        }
      >
        Playground
      </Title>
      <Workbench key={model.name} model={model} />
    </>
  );
}
