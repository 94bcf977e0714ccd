// An input names an upload by its URL. The job gets a copy, so it needs no fetch and outlives the file.

import { decodeText } from '../../core/bytes.ts';
import type { ModelEntry } from '../../core/catalogue.ts';
import { SluiceError } from '../../core/errors.ts';
import { FILE_ID_PREFIX } from '../../core/files.ts';
import { encodeJson, isJsonObject, type Json, parseJson } from '../../core/json.ts';
import { limits } from '../../core/limits.ts';
import { formatBytes } from '../../core/text.ts';
import { SMALL_BYTES } from '../../core/upload-budget.ts';
import type { SubmitContext } from '../submit/context.ts';
import { findModel, type ModelRequest } from '../submit/models.ts';
import { type FileInput, valueOfFile } from './file-input.ts';

type Input = Pick<ModelRequest, 'model' | 'format' | 'payload' | 'identity'>;
type Send<Given, Result> = (context: SubmitContext, request: Given) => Promise<Result>;

const SLASH = 0x2f;
/** At any origin, since the upload may have gone through another gateway. */
const uploadUrl = new RegExp(`^https?://\\S{1,2000}/v1/files/(${FILE_ID_PREFIX}[0-9a-f]{32})$`);
const fileIdIn = (text: string) => uploadUrl.exec(text)?.[1];

function mapStrings(value: Json, change: (text: string) => string): Json {
  if (typeof value === 'string') return change(value);
  if (Array.isArray(value)) return value.map((item) => mapStrings(item, change));
  if (!isJsonObject(value)) return value;
  return Object.fromEntries(Object.entries(value).map(([key, item]) => [key, mapStrings(item, change)]));
}

function mayNameOne(payload: Uint8Array): boolean {
  return payload.includes(SLASH) && decodeText(payload).includes(FILE_ID_PREFIX);
}

/** How many times the input names each file. */
export function mentionsIn(payload: Uint8Array): Map<string, number> {
  const mentions = new Map<string, number>();
  if (!mayNameOne(payload)) return mentions;
  mapStrings(parseJson(payload), (text) => {
    const id = fileIdIn(text);
    if (id) mentions.set(id, (mentions.get(id) ?? 0) + 1);
    return text;
  });
  return mentions;
}

export function withCopies(
  payload: Uint8Array,
  files: Map<string, FileInput>,
  model: ModelEntry,
): Uint8Array {
  const values = new Map([...files].map(([id, file]) => [id, valueOfFile(file, model, 'input')]));
  return encodeJson(mapStrings(parseJson(payload), (text) => values.get(fileIdIn(text) ?? '') ?? text));
}

async function copyUploads(context: SubmitContext, request: Input, mentions: Map<string, number>) {
  const maxBytes = context.config.server.max_body;
  const tooMuch = () =>
    new SluiceError(
      'body_too_large',
      `input: expected at most ${limits.itemsPerJobMax} files, of ${formatBytes(maxBytes)} in all (server.max_body).`,
      { field: 'input', bound: 'server.max_body' },
    );
  if (mentions.size > limits.itemsPerJobMax) throw tooMuch();
  const model = await findModel(context, request.model);
  const { store, caller, held, runStep } = context;
  let bytes = 0;
  for (const [id, times] of mentions) {
    bytes += (await store.files.describe(caller.name, id)).size * times;
    if (bytes > maxBytes) throw tooMuch();
  }
  if (bytes > SMALL_BYTES) await held.reserve(bytes);
  const files = new Map<string, FileInput>();
  for (const id of mentions.keys()) files.set(id, await store.files.read(caller.name, id));
  return runStep(bytes + request.payload.length, withCopies, request.payload, files, model);
}

async function sendCopies<Given extends Input, Result>(
  context: SubmitContext,
  request: Given,
  send: Send<Given, Result>,
): Promise<Result> {
  const mentions = await context.runStep(request.payload.length, mentionsIn, request.payload);
  if (mentions.size === 0) return send(context, request);
  const payload = await copyUploads(context, request, mentions);
  const result = await send(context, { ...request, payload, identity: request.payload });
  // The job stands whether or not this succeeds, and the files expire anyway.
  await context.store.files.release(context.caller.name, [...mentions.keys()]).catch(() => {});
  return result;
}

/** Sends a request, with the content of any uploads that its input names. */
export function withUploads<Given extends Input, Result>(
  context: SubmitContext,
  request: Given,
  send: Send<NoInfer<Given>, Result>,
): Promise<Result> {
  const { format, payload } = request;
  const isPlain = format !== 'json' || (payload.length <= SMALL_BYTES && !mayNameOne(payload));
  return isPlain ? send(context, request) : sendCopies(context, request, send);
}
