import { encodeText } from '../../core/bytes.ts';
import type { ReplyHeaders } from '../submit/reply-headers.ts';

export const EVENT_STREAM = 'text/event-stream';
/** A comment, which keeps proxies and clients from giving up on a quiet stream. */
export const KEEP_ALIVE = ':\n\n';

/** Asks for the next text only once the caller has taken the last, so a slow one costs no memory. */
export function eventStreamReply(texts: AsyncGenerator<string>, headers: ReplyHeaders): Response {
  let isCanceled = false;
  const body = new ReadableStream<Uint8Array>({
    async pull(controller) {
      const { done, value } = await texts.next();
      if (isCanceled) return;
      if (done) controller.close();
      else controller.enqueue(encodeText(value));
    },
    async cancel() {
      isCanceled = true;
      await texts.return(undefined);
    },
  });
  return new Response(body, {
    headers: {
      ...headers,
      'content-type': `${EVENT_STREAM}; charset=utf-8`,
      'cache-control': 'no-store, no-transform',
      'x-accel-buffering': 'no',
      // Or Node's server would wait to see whether the body is short.
      'transfer-encoding': 'chunked',
    },
  });
}
