import { useLayoutEffect, useRef, useState } from 'preact/hooks';
import { hasKey, type Refusal, rememberKey } from './api.ts';

function mistakeIn(key: string): string | undefined {
  if (!key) return 'Enter the secret of an admin key.';
  if (/\s/.test(key)) return 'A key has no spaces in it. Paste the secret alone.';
  const odd = /[^!-~\xa1-\xff]/u.exec(key)?.[0];
  return odd && `A key cannot have the character “${odd}” in it. Copy the secret again.`;
}

export function SignIn({ refusal, onKey }: { refusal: Refusal; onKey(): void }) {
  const field = useRef<HTMLInputElement>(null);
  const [mistake, setMistake] = useState<string>();
  useLayoutEffect(() => field.current?.focus(), []);

  function submit(event: Event): void {
    event.preventDefault();
    const key = field.current?.value.trim().replace(/^Bearer +/i, '') ?? '';
    field.current?.select();
    setMistake(mistakeIn(key));
    if (mistakeIn(key)) return;
    rememberKey(key);
    onKey();
  }

  return (
    <form id="sign-in" class="card" onSubmit={submit}>
      <h1>Sign in</h1>
      <p class="muted">
        Use a key that has <code>admin = true</code>. It stays in this tab.
      </p>
      <label>
        Admin key <input id="key" ref={field} type="password" autocomplete="off" />
      </label>
      <p class="bad" role="alert">
        {mistake ?? ((hasKey() || refusal.status === 403) && refusal.message)}
      </p>
      <button type="submit" class="primary">
        Sign in
      </button>
    </form>
  );
}
