// A draft is JSON text. Where it holds only text and files, it can also be edited as fields.
import { taskExamples } from '../../../../core/input/examples.ts';
import { isRecord, parseExactly } from '../json.ts';

export type Fields = Record<string, string | string[]>;

/** For a model that has not been loaded yet, and so has not given its own. */
export const exampleFor = (task: string | null): unknown => Reflect.get(taskExamples, task ?? '') ?? {};

const isLine = (value: unknown) => typeof value === 'string' && !value.includes('\n');
const isField = (value: unknown) =>
  typeof value === 'string' || (Array.isArray(value) && value.every(isLine));

export function fieldsOf(draft: string): Fields | undefined {
  try {
    const input = parseExactly(draft);
    const values = isRecord(input) ? Object.values(input) : [];
    return values.length > 0 && values.every(isField) ? (input as Fields) : undefined;
  } catch {
    return undefined;
  }
}

/** A list is typed one item to a line, so a blank line is not an item. */
export const withoutBlankLines = (fields: Fields): Fields =>
  Object.fromEntries(
    Object.entries(fields).map(([name, value]) => [
      name,
      Array.isArray(value) ? value.filter((line) => line.trim()) : value,
    ]),
  );

/** Why it cannot be sent. */
export function mistakeIn(draft: string): string | undefined {
  const fields = fieldsOf(draft);
  const isEmpty = !(fields ? Object.values(fields).flat().join('') : draft).trim();
  if (isEmpty) return 'The input is empty. Enter one, or choose “Use the example”.';
  try {
    JSON.parse(draft);
  } catch (error) {
    const [, line, column] = /line (\d+) column (\d+)/.exec(String(error)) ?? [];
    const where = line ? `, at line ${line}, column ${column}` : '';
    return `The input is not valid JSON${where}. Check its quotes, commas and brackets.`;
  }
}
