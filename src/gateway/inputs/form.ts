// Multipart and urlencoded bodies.
import { decodeText, encodeText } from '../../core/bytes.ts';
import type { ModelEntry } from '../../core/catalogue.ts';
import { invalidInput, SluiceError } from '../../core/errors.ts';
import { encodeJson } from '../../core/json.ts';
import { clip } from '../../core/text.ts';
import { strictText } from './encodings.ts';
import { type FileInput, valueOfFile } from './file-input.ts';
import { type BodyInput, inputOfBody } from './format.ts';

export interface Field extends FileInput {
  name: string;
  /** Set for a file. */
  filename?: string;
}

/** Room for a reranker's documents, and few enough that parsing holds nobody up. */
const FIELDS_MAX = 4096;
/** The fields that TorchServe's stock handlers read as the whole input. */
const bodyNames = ['data', 'body'];
const PERCENT = 0x25;
const PLUS = 0x2b;
const SPACE = 0x20;

const isMultipart = (contentType: string) => /^multipart\/form-data/i.test(contentType);

/** curl labels any body as urlencoded, so the label counts only if the body opens with a field that we know. */
export function isForm(contentType: string, body: Uint8Array): boolean {
  if (!/^application\/x-www-form-urlencoded/i.test(contentType)) return isMultipart(contentType);
  return /^(data|body|text|image|query|documents)=/.test(decodeText(body.subarray(0, 16)));
}

function split(text: string, separator: string): string[] {
  const pieces = text.split(separator, FIELDS_MAX + 3);
  if (pieces.length > FIELDS_MAX + 2) throw invalidInput('body', `at most ${FIELDS_MAX} fields`, 'more');
  return pieces;
}

/** To bytes, because TorchServe's own examples send images this way, which `URLSearchParams` would mangle. */
function unescaped(text: string): Uint8Array {
  const bytes = encodeText(text);
  const digitAt = (at: number) => Number.parseInt(String.fromCharCode(bytes[at] ?? 0), 16);
  let length = 0;
  for (let at = 0; at < bytes.length; at++) {
    const byte = bytes[at] ?? 0;
    const escaped = byte === PERCENT ? digitAt(at + 1) * 16 + digitAt(at + 2) : Number.NaN;
    if (escaped >= 0) at += 2;
    bytes[length++] = escaped >= 0 ? escaped : byte === PLUS ? SPACE : byte;
  }
  return bytes.subarray(0, length);
}

function readUrlencoded(body: Uint8Array): Field[] {
  return split(strictText(body, 'body', 'a urlencoded form'), '&').map((pair) => {
    const end = pair.includes('=') ? pair.indexOf('=') : pair.length;
    const name = decodeText(unescaped(pair.slice(0, end)));
    return { name, contentType: '', content: unescaped(pair.slice(end + 1)) };
  });
}

export async function readMultipart(contentType: string, body: Uint8Array): Promise<Field[]> {
  const malformed = () => new SluiceError('malformed_request', 'The body is not valid multipart/form-data.');
  const boundary = /boundary="?([^";]+)/i.exec(contentType)?.[1];
  if (!isMultipart(contentType) || !boundary) throw malformed();
  // Only to refuse too many fields before they are parsed.
  split(decodeText(body), `--${boundary.trim()}`);
  const response = new Response(body, { headers: { 'content-type': contentType } });
  const form = await response.formData().catch(() => Promise.reject(malformed()));
  const fields = [...form].map(async ([name, value]): Promise<Field> => {
    if (typeof value === 'string') return { name, contentType: '', content: encodeText(value) };
    const content = new Uint8Array(await value.arrayBuffer());
    return { name, filename: value.name, contentType: value.type, content };
  });
  return Promise.all(fields);
}

/** A lone `data` or `body` field is the body. Other fields make an object, and a repeated name a list. */
export async function inputOfForm(
  body: Uint8Array,
  contentType: string,
  model: ModelEntry,
): Promise<BodyInput> {
  const fields = isMultipart(contentType) ? await readMultipart(contentType, body) : readUrlencoded(body);
  const [only, another] = fields;
  if (only && !another && bodyNames.includes(only.name)) return inputOfBody(only.contentType, only.content);

  const values = new Map<string, string[]>();
  for (const field of fields) {
    const path = `input.${clip(field.name)}`;
    const value =
      field.filename === undefined ? strictText(field.content, path) : valueOfFile(field, model, path);
    values.set(field.name, [...(values.get(field.name) ?? []), value]);
  }
  const isList = (name: string) => model.task === 'rerank' && name === 'documents';
  const members = [...values].map(([name, list]) => [name, list.length > 1 || isList(name) ? list : list[0]]);
  return { format: 'json', payload: encodeJson(Object.fromEntries(members)) };
}
