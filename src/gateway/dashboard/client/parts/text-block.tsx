import { formatBytes } from '../../../../core/text.ts';

/** A browser lays out this much without a pause. */
export const SHOWN_LENGTH_MAX = 200_000;

export function download(name: string, content: BlobPart): void {
  const href = URL.createObjectURL(new Blob([content], { type: 'application/octet-stream' }));
  Object.assign(document.createElement('a'), { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

/** What is too long to show can be saved whole, as the file `name`. */
export function TextBlock({ text, name = 'text.txt' }: { text: string; name?: string }) {
  return (
    <>
      {/* biome-ignore lint/a11y/noNoninteractiveTabindex: it scrolls, so the keyboard has to reach it. */}
      <pre tabIndex={0}>{text.slice(0, SHOWN_LENGTH_MAX)}</pre>
      {text.length > SHOWN_LENGTH_MAX && (
        <p class="muted">
          Only the start is shown.{' '}
          <button type="button" onClick={() => download(name, text)}>
            Save all {formatBytes(text.length)}
          </button>
        </p>
      )}
    </>
  );
}
