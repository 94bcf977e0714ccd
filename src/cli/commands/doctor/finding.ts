import { printable, printableLines } from '../../terminal.ts';

export interface Finding {
  level: 'ok' | 'warn' | 'fail';
  subject: string;
  text: string;
  /** Absent where `text` already ends with it. */
  fix?: string;
}

const atLevel =
  (level: Finding['level']) =>
  (subject: string, text: string, fix?: string): Finding => ({ level, subject, text, fix });

export const [ok, warn, fail] = [atLevel('ok'), atLevel('warn'), atLevel('fail')];

const SUBJECT_WIDTH = 14;

export function formatFinding({ level, subject, text, fix }: Finding): string {
  const start = `${level === 'ok' ? 'ok  ' : level.toUpperCase()}  ${printable(subject).padEnd(SUBJECT_WIDTH)}  `;
  return start + printableLines(fix ? `${text}\nFix: ${fix}` : text, ' '.repeat(SUBJECT_WIDTH + 8));
}
