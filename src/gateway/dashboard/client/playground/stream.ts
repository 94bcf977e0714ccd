// A prediction's chunks as they come. The browser resumes by itself if the gateway restarts.
import { SHOWN_LENGTH_MAX } from '../parts/text-block.tsx';

/** Chunks can come far faster than a page is worth drawing. */
const REDRAW_MS = 50;

/** Text runs on, and so does that in OpenAI's chunks. Any other object or list gets a line. */
function textOf(data: string): string {
  if (!/^[[{]/.test(data)) return data;
  try {
    const { choices } = JSON.parse(data);
    return Array.isArray(choices) ? (choices[0]?.delta?.content ?? choices[0]?.text ?? '') : `${data}\n`;
  } catch {
    return data;
  }
}

/** `show` is given the text so far, and the number of its chunks. */
export function watchStream(
  link: string,
  show: (text: string, chunks: number) => void,
  until: AbortSignal,
): void {
  // Relative, as every other call is.
  const source = new EventSource(link.slice(link.lastIndexOf('v1/predictions/')));
  let [text, chunks] = ['', 0];
  let isDue = false;
  source.addEventListener('output', ({ data }) => {
    text = (text + textOf(data)).slice(-SHOWN_LENGTH_MAX);
    chunks++;
    if (isDue) return;
    isDue = true;
    setTimeout(() => {
      isDue = false;
      if (!until.aborted) show(text, chunks);
    }, REDRAW_MS);
  });
  source.addEventListener('done', () => source.close());
  until.addEventListener('abort', () => source.close());
}
