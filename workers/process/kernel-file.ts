import { readFileSync } from 'node:fs';

/** The text of a file under /proc or /sys, or "" where this system has none. */
export function readKernelFile(path: string): string {
  try {
    return readFileSync(path, 'utf8').trim();
  } catch {
    return '';
  }
}
