// What the INPUT argument stands for: standard input, a file, images, audio, or the input itself.
import { createHash } from 'node:crypto';
import {
  closeSync,
  createReadStream,
  existsSync,
  openSync,
  readdirSync,
  readFileSync,
  readSync,
  statSync,
} from 'node:fs';
import { basename, extname, join } from 'node:path';
import { messageOf, SetupError } from '../core/errors.ts';
import { mediumOf } from '../core/input/tasks.ts';
import { jsonIn, parseJson } from '../core/json.ts';
import { counted, quote } from '../core/text.ts';
import { rowsOf } from './formats.ts';
import { linesOf } from './lines.ts';
import { inputNames, inputOf, type Reading, type Row, rowOf } from './row.ts';

export interface InputSummary {
  /** Changes if the input does. */
  digest: string;
  /** Its lines, or its files. */
  size: number;
}

export interface Source {
  rows: AsyncIterable<Row> | Row[];
  /** One input, whose output needs no row number. */
  isSingle?: boolean;
  /** Absent for a stream, which can be read only once. */
  summarise?(): Promise<InputSummary>;
}

const MEDIA = {
  image: /\.(jpe?g|jfif|png|webp|gif|tiff?|avif|hei[cf]|bmp)$/i,
  audio: /\.(wav|mp3|mpga|flac|og[ga]|opus|m4a|mp4|webm|aac|aiff?)$/i,
};
type Medium = keyof typeof MEDIA;
const mediumOfFile = (path: string) =>
  (['image', 'audio'] as const).find((medium) => MEDIA[medium].test(path));

function mediaRow(path: string, file: string, reading: Reading): Row {
  const subtype = extname(path)
    .slice(1)
    .toLowerCase()
    .replace(/^(jpg|jfif)$/, 'jpeg')
    .replace(/^(mp3|mpga)$/, 'mpeg');
  const type = `${mediumOfFile(path)}/${subtype}`;
  return { file, input: () => inputOf(`data:${type};base64,${readFileSync(path, 'base64')}`, reading) };
}

function requireModelFor(medium: Medium, { model }: Reading, path: string): void {
  if (mediumOf(model.task) === medium || model.task === 'custom') return;
  const what = medium === 'image' ? 'images' : medium;
  throw new SetupError(`${path} is read as ${what}, but ${quote(model.name)}'s task is ${model.task}.`);
}

/** Links to folders are not followed, since they can form a loop. */
function filesUnder(folder: string, within = ''): string[] {
  return readdirSync(join(folder, within), { withFileTypes: true })
    .filter(({ name }) => !/^(\.|__MACOSX$)/.test(name))
    .flatMap((entry) => {
      const path = join(within, entry.name);
      return entry.isDirectory() ? filesUnder(folder, path) : path;
    });
}

function folderSource(folder: string, reading: Reading): Source {
  const medium = inputNames(reading.model).includes('audio') ? 'audio' : 'image';
  requireModelFor(medium, reading, folder);
  const files = filesUnder(folder).sort();
  const media = files.filter((file) => MEDIA[medium].test(file));
  const other = files.find((file) => !MEDIA[medium].test(file));
  if (other)
    reading.note(
      `Skipped ${counted(files.length - media.length, 'file')} with no ${medium === 'image' ? "image's" : 'audio'} extension, such as ${other}.`,
    );
  return {
    rows: media.map((file) => mediaRow(join(folder, file), file, reading)),
    async summarise() {
      const hash = createHash('sha256');
      for (const file of media) {
        const stats = statSync(join(folder, file), { throwIfNoEntry: false });
        hash.update(JSON.stringify([file, stats?.size, stats?.mtimeMs]));
      }
      return { digest: hash.digest('hex'), size: media.length };
    },
  };
}

async function* bytesOf(path: string): AsyncGenerator<Buffer> {
  try {
    yield* createReadStream(path);
  } catch (error) {
    throw new SetupError(`Cannot read ${path}: ${messageOf(error)}.`);
  }
}

async function summariseFile(path: string, encoding: string | undefined): Promise<InputSummary> {
  const hash = createHash('sha256');
  let size = 0;
  for await (const { text } of linesOf(bytesOf(path), encoding)) {
    hash.update(`${text}\n`);
    size++;
  }
  return { digest: hash.digest('hex'), size };
}

const PARQUET_MAGIC = 'PAR1';

function isParquet(path: string): boolean {
  const [file, opening] = [openSync(path, 'r'), Buffer.alloc(PARQUET_MAGIC.length)];
  try {
    readSync(file, opening);
    return opening.toString() === PARQUET_MAGIC;
  } finally {
    closeSync(file);
  }
}

function parquetSource(path: string, reading: Reading): Source {
  const reader = import('./parquet.ts');
  async function* rows() {
    yield* (await reader).parquetRows(path, reading);
  }
  return {
    rows: rows(),
    async summarise() {
      const size = await (await reader).countParquetRows(path);
      const hash = createHash('sha256');
      for await (const chunk of bytesOf(path)) hash.update(chunk);
      return { digest: hash.digest('hex'), size };
    },
  };
}

function literalSource(text: string, reading: Reading): Source {
  const isUrl = /^(https?:\/\/|data:)/i.test(text);
  const isJson = /^\s*\{/.test(text) || Array.isArray(jsonIn(text.trim()));
  const takesText =
    reading.model.task !== 'tensor' && (isUrl || (mediumOf(reading.model.task) ?? 'text') === 'text');
  const looksLikePath = !isUrl && /^\S*[/\\]\S*$|\.[a-z][a-z\d]{1,6}$/i.test(text);
  if (!isJson && (looksLikePath || !takesText)) {
    throw new SetupError(
      `There is no file or folder ${quote(text)}. To send it as the input, write it as a JSON object.`,
    );
  }
  try {
    return { rows: [rowOf(isJson ? parseJson(text, 'INPUT') : text, reading)], isSingle: true };
  } catch (error) {
    throw new SetupError(messageOf(error));
  }
}

export function openSource(argument: string, reading: Reading): Source {
  if (argument === '-') {
    if (process.stdin.isTTY) reading.note('Reading standard input: one row a line, and Ctrl-D to end.');
    return { rows: rowsOf(process.stdin, '', reading) };
  }
  if (!existsSync(argument)) return literalSource(argument, reading);
  const stats = statSync(argument);
  if (stats.isDirectory()) return folderSource(argument, reading);
  const medium = mediumOfFile(argument);
  if (medium) {
    requireModelFor(medium, reading, argument);
    return { rows: [mediaRow(argument, basename(argument), reading)], isSingle: true };
  }
  if (stats.isFile() && !reading.flags.format && isParquet(argument)) return parquetSource(argument, reading);
  const rows = rowsOf(bytesOf(argument), argument, reading);
  return stats.isFile()
    ? { rows, summarise: () => summariseFile(argument, reading.flags.encoding) }
    : { rows };
}
