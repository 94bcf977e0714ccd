import { readFileSync } from 'node:fs';
import { messageOf, SetupError } from '../../core/errors.ts';

const reasons: Record<string, string> = {
  ENOENT: 'there is no such file',
  EISDIR: 'it is a folder',
  EACCES: 'this user may not read it',
};

/** UTF-16 shows in its byte order mark or, since TOML starts with ASCII, in a zero byte. */
function encodingOf([first, second]: Uint8Array): string {
  if ((first === 0xff && second === 0xfe) || second === 0) return 'utf-16le';
  return (first === 0xfe && second === 0xff) || first === 0 ? 'utf-16be' : 'utf-8';
}

/** Reads a settings file as any common editor or shell saves it. */
export function readText(file: string): string {
  let bytes: Buffer;
  try {
    bytes = readFileSync(file);
  } catch (error) {
    const reason = reasons[(error as NodeJS.ErrnoException).code ?? ''] ?? messageOf(error);
    throw new SetupError(`Cannot read the settings in ${file}: ${reason}.`);
  }
  const text = new TextDecoder(encodingOf(bytes)).decode(bytes);
  // An older encoding can be forgiven in a comment, but guessing at it in a path or a secret cannot.
  const garbled = text.split(/\r\n?|\n/).findIndex((line) => /^(?!\s*#).*\uFFFD/.test(line));
  if (garbled >= 0) throw new SetupError(`${file}, line ${garbled + 1}: not UTF-8. Save the file as UTF-8.`);
  return text;
}
