// Multipart and urlencoded bodies.
import { decodeText, encodeText } from '../../core/bytes.ts';
import type { ModelEntry } from '../../core/catalogue.ts';
import { charsetIn, textCharsetIn, toUtf8 } from '../../core/charset.ts';
import { encodeJson } from '../../core/json.ts';
import { clip } from '../../core/text.ts';
import { strictText } from './encodings.ts';
import { valueOfFile } from './file-input.ts';
import { type BodyInput, inputOfBody, refuseMisreading } from './format.ts';
import { FIELDS_MAX, type Field, isMultipart, readMultipart, tooManyFields } from './multipart.ts';

/** The fields that TorchServe's stock handlers read as the whole input. */
const bodyNames = ['data', 'body'];
const PERCENT = 0x25;
const PLUS = 0x2b;
const SPACE = 0x20;

/** curl labels any body as urlencoded, so the label counts only if the body opens with a field that we know. */
export function isForm(contentType: string, body: Uint8Array): boolean {
  if (!/^application\/x-www-form-urlencoded/i.test(contentType)) return isMultipart(contentType);
  return /^(data|body|text|image|audio|query|documents|question|context)=/.test(
    decodeText(body.subarray(0, 16)),
  );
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
  const pairs = strictText(body, 'body', 'a urlencoded form').split('&', FIELDS_MAX + 1);
  if (pairs.length > FIELDS_MAX) throw tooManyFields();
  return pairs.map((pair) => {
    const end = pair.includes('=') ? pair.indexOf('=') : pair.length;
    const name = decodeText(unescaped(pair.slice(0, end)));
    return { name, contentType: '', content: unescaped(pair.slice(end + 1)) };
  });
}

/** The fields, and the charset of those that declare none: the form's own, or that in a browser's `_charset_` field. */
async function readForm(body: Uint8Array, contentType: string) {
  const all = isMultipart(contentType) ? await readMultipart(contentType, body) : readUrlencoded(body);
  const stated = all.find(({ name }) => name === '_charset_');
  const charset = charsetIn(stated ? `;charset=${decodeText(stated.content)}` : contentType);
  const textOf = (field: Field) =>
    toUtf8(field.content, /charset/i.test(field.contentType) ? charsetIn(field.contentType) : charset);
  return { fields: all.filter((field) => field !== stated), textOf };
}

/** A lone `data` or `body` field is the body. Other fields make an object, and a repeated name a list. */
export async function inputOfForm(
  body: Uint8Array,
  contentType: string,
  model: ModelEntry,
): Promise<BodyInput> {
  const { fields, textOf } = await readForm(body, contentType);
  const [only, another] = fields;
  if (only && !another && bodyNames.includes(only.name)) {
    // The form's charset says nothing of an image in it.
    const isText =
      only.filename === undefined && !only.content.includes(0) && !/^(?!text\/)./.test(only.contentType);
    const content = isText ? textOf(only) : toUtf8(only.content, textCharsetIn(only.contentType));
    const input = inputOfBody(only.contentType, content);
    refuseMisreading(input, only.contentType, model);
    return input;
  }

  const values = new Map<string, string[]>();
  for (const field of fields) {
    const path = `input.${clip(field.name)}`;
    const value =
      field.filename === undefined ? strictText(textOf(field), path) : valueOfFile(field, model, path);
    values.set(field.name, [...(values.get(field.name) ?? []), value]);
  }
  const isList = (name: string) => model.task === 'rerank' && name === 'documents';
  const members = [...values].map(([name, list]) => [name, list.length > 1 || isList(name) ? list : list[0]]);
  return { format: 'json', payload: encodeJson(Object.fromEntries(members)) };
}
