import { uint8ArrayToBase64 } from 'uint8array-extras';
import type { ModelEntry } from '../../core/catalogue.ts';
import { charsetIn, textCharsetIn, toUtf8 } from '../../core/charset.ts';
import { taskOf } from '../submit/models.ts';
import { strictText } from './encodings.ts';

export interface FileInput {
  contentType: string;
  content: Uint8Array;
}

const textTasks = ['embedding', 'rerank', 'text-classification'];

/** A file as a JSON value: a data URI, or its text for a model that would take the URI itself for the text. */
export function valueOfFile({ contentType, content }: FileInput, model: ModelEntry, field: string): string {
  if (textTasks.includes(taskOf(model)))
    return strictText(toUtf8(content, charsetIn(contentType)), field, 'a file of UTF-8 text');
  const type = /^[\w.+-]{1,80}\/[\w.+-]{1,100}/.exec(contentType)?.[0] ?? 'application/octet-stream';
  const charset = /^[\w.:-]{1,40}$/.exec(textCharsetIn(contentType) ?? '')?.[0];
  return `data:${type}${charset ? `;charset=${charset}` : ''};base64,${uint8ArrayToBase64(content)}`;
}
