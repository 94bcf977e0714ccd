import { uint8ArrayToBase64 } from 'uint8array-extras';
import type { ModelEntry } from '../../core/catalogue.ts';
import { charsetIn, textCharsetIn, toUtf8 } from '../../core/charset.ts';
import { mediumOf } from '../../core/input/tasks.ts';
import { taskOf } from '../submit/models.ts';
import { strictText } from './encodings.ts';

export interface FileInput {
  contentType: string;
  content: Uint8Array;
}

/** A file as a JSON value: a data URI, or its text for a model that would take the URI itself for the text. */
export function valueOfFile(file: FileInput, model: ModelEntry, field: string): string {
  const isText = mediumOf(taskOf(model)) === 'text';
  return isText
    ? strictText(toUtf8(file.content, charsetIn(file.contentType)), field, 'a file of UTF-8 text')
    : dataUriOf(file);
}

export function dataUriOf({ contentType, content }: FileInput): string {
  const type = /^[\w.+-]{1,80}\/[\w.+-]{1,100}/.exec(contentType)?.[0] ?? 'application/octet-stream';
  const charset = /^[\w.:-]{1,40}$/.exec(textCharsetIn(contentType) ?? '')?.[0];
  return `data:${type}${charset ? `;charset=${charset}` : ''};base64,${uint8ArrayToBase64(content)}`;
}
