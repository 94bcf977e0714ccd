// Reads a model server's reply: events become chunks, any other body the output, and a refusal an error.
import { createParser } from 'eventsource-parser';
import { concatBytes, decodeText } from '../../../../src/core/bytes.ts';
import { type ErrorCode, SluiceError } from '../../../../src/core/errors.ts';
import { type Json, jsonIn, memberOf, stringifyJson } from '../../../../src/core/json.ts';
import { limits } from '../../../../src/core/limits.ts';
import { formatBytes } from '../../../../src/core/text.ts';
import type { ReplyReader } from '../../../engine/engine.ts';
import { publicMessage } from '../../../engine/failures.ts';

export interface ReplyListener {
  onChunk(chunk: Json): void;
  onOutput(output: Json): void;
  /** Whether the events may end here. By default they may end anywhere. */
  isWhole?(): boolean;
}

/** Any other status below 500, such as 401 or 404, is the operator's mistake and not the caller's. */
const INPUT_AT_FAULT = [400, 413, 415, 422];

function refusal(status: number | undefined, body: Json): SluiceError {
  const error = memberOf(body, 'error') ?? memberOf(body, 'detail') ?? body;
  const said = memberOf(error, 'message') ?? error;
  const detail = publicMessage(typeof said === 'string' ? said : stringifyJson(said));
  const number = status ?? Number(memberOf(error, 'code'));
  const isBusy = number === 429 || number === 503;
  const otherwise: ErrorCode = isBusy ? 'model_unavailable' : 'upstream_failed';
  return new SluiceError(
    INPUT_AT_FAULT.includes(number) ? 'model_rejected_input' : otherwise,
    `The model's server ${status ? `answered ${status}` : 'failed in mid-stream'}: ${detail}`,
  );
}

function tooLarge(): SluiceError {
  const most = formatBytes(limits.resultBytesMax);
  return new SluiceError(
    'result_too_large',
    `The server's reply was cut off, since it may have at most ${most}.`,
  );
}

function eventReader({ onChunk, isWhole }: ReplyListener): ReplyReader {
  const decoder = new TextDecoder();
  let isDone = false;
  const parser = createParser({
    onEvent({ event, data }) {
      isDone ||= data === '[DONE]';
      if (isDone) return;
      const chunk = jsonIn(data) ?? data;
      if (event === 'error' || memberOf(chunk, 'error')) throw refusal(undefined, chunk);
      onChunk(chunk);
    },
  });
  return {
    write: (bytes) => parser.feed(decoder.decode(bytes, { stream: true })),
    end() {
      // A server that dies closes its connection as cleanly as one that has finished.
      if (!isDone && isWhole?.() === false) throw new Error('its events ended early');
    },
  };
}

function outputOf(body: Uint8Array, mediaType: string): Json {
  const value = mediaType === '' || /[/+]json$/.test(mediaType) ? jsonIn(body) : undefined;
  if (value !== undefined) return value;
  if (/[/+]json$/.test(mediaType)) throw new Error('its JSON is cut short or malformed');
  if (/^$|^text\/|json/.test(mediaType)) return decodeText(body);
  return `data:${mediaType};base64,${Buffer.from(body).toString('base64')}`;
}

function bodyReader(onBody: (body: Uint8Array) => void): ReplyReader {
  const parts: Uint8Array[] = [];
  return { write: (bytes) => parts.push(bytes), end: () => onBody(concatBytes(parts)) };
}

export function replyReader(status: number, contentType: string, listener: ReplyListener): ReplyReader {
  const mediaType = contentType.replace(/;.*/, '').trim().toLowerCase();
  const isSuccess = status >= 200 && status < 300;
  const reader =
    isSuccess && mediaType === 'text/event-stream'
      ? eventReader(listener)
      : bodyReader((body) => {
          if (!isSuccess) throw refusal(status, jsonIn(body) ?? decodeText(body));
          listener.onOutput(outputOf(body, mediaType));
        });
  let length = 0;
  return {
    write(bytes) {
      length += bytes.length;
      if (length > limits.resultBytesMax) throw tooLarge();
      reader.write(bytes);
    },
    end: reader.end,
  };
}
