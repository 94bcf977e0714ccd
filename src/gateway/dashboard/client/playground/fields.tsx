import type { Fields } from './draft.ts';

interface FieldProps<Value> {
  name: string;
  value: Value;
  onChange(value: Value): void;
}

type Medium = 'image' | 'audio';

const mediumOf = (name: string, value: string): Medium | undefined =>
  (['image', 'audio'] as const).find(
    (medium) => value.startsWith(`data:${medium}/`) || (name === medium && /^(data:|$)/.test(value)),
  );

function FileField({ name, value, onChange, medium }: FieldProps<string> & { medium: Medium }) {
  function read(file?: File): void {
    const reader = new FileReader();
    reader.addEventListener('load', () => onChange(String(reader.result)));
    if (file) reader.readAsDataURL(file);
  }
  return (
    <div class="file">
      {value && medium === 'image' && <img src={value} alt="What will be sent" />}
      {/* biome-ignore lint/a11y/useMediaCaption: it is the user's own recording. */}
      {value && medium === 'audio' && <audio src={value} controls />}
      <input
        type="file"
        accept={`${medium}/*`}
        aria-label={name}
        onChange={(event) => read(event.currentTarget.files?.[0])}
      />
    </div>
  );
}

function Field({ name, value, onChange }: FieldProps<Fields[string]>) {
  const isList = Array.isArray(value);
  const medium = !isList && mediumOf(name, value);
  if (medium) return <FileField {...{ name, value, onChange, medium }} />;
  return (
    <label class="field">
      <span class="muted">
        {name}
        {isList && ', one to a line'}
      </span>
      <textarea
        name={name}
        value={isList ? value.join('\n') : value}
        onInput={({ currentTarget: { value: text } }) => onChange(isList ? text.split('\n') : text)}
      />
    </label>
  );
}

export const FieldEditor = ({ fields, onChange }: { fields: Fields; onChange(fields: Fields): void }) => (
  <>
    {Object.entries(fields).map(([name, value]) => (
      <Field
        key={name}
        name={name}
        value={value}
        onChange={(next) => onChange({ ...fields, [name]: next })}
      />
    ))}
  </>
);
