import type { ComponentChildren } from 'preact';
import { useState } from 'preact/hooks';

interface ActionProps {
  run(): Promise<unknown>;
  class?: string;
  label?: string;
  /** It keeps its place and the focus, and does nothing. */
  isSpent?: boolean;
  children: ComponentChildren;
}

/** A button that changes something on the server, once for each press, and says if that failed. */
export function Action({ run, label, isSpent, children, class: className }: ActionProps) {
  const [isPending, setPending] = useState(false);
  const [error, setError] = useState<Error>();

  async function press({ detail }: MouseEvent): Promise<void> {
    // The second click of a double click may land on what the button has become.
    if (detail > 1 || isPending || isSpent) return;
    setPending(true);
    setError(undefined);
    await run().catch(setError);
    setPending(false);
  }

  return (
    <>
      <button
        type="button"
        class={className}
        aria-label={label}
        aria-disabled={isPending || isSpent}
        onClick={press}
      >
        {children}
      </button>
      {error && (
        <p class="bad failure" role="alert">
          {error.message}
        </p>
      )}
    </>
  );
}
