// Turns the schema's complaints into sentences. None repeats a value, since any value may be a secret.
import type { z } from 'zod';
import { clip, suggest } from '../text.ts';
import { fixedPaths, isTable, keysAt, type Path } from './schema-paths.ts';

export interface Problem {
  path: Path;
  message: string;
}

const kindNames: Record<string, string> = {
  string: 'text in quotes',
  number: 'a number',
  int: 'a whole number',
  boolean: 'true or false',
  array: 'a list',
  object: 'a table',
  record: 'a table',
};

function kindOf(value: unknown): string {
  if (Array.isArray(value)) return 'a list';
  if (isTable(value)) return 'a table';
  if (typeof value === 'number') return Number.isInteger(value) ? 'a number' : 'a fraction';
  return { string: 'text', boolean: 'a boolean' }[typeof value as string] ?? 'a date';
}

/** Zod's error map: the wording wherever the schema has none of its own. */
export function expectation(issue: z.core.$ZodRawIssue): string | undefined {
  switch (issue.code) {
    case 'invalid_type': {
      const expected = `expected ${kindNames[issue.expected] ?? issue.expected}`;
      return issue.input === undefined ? `missing; ${expected}` : `${expected}, got ${kindOf(issue.input)}`;
    }
    case 'invalid_value':
      return `expected one of ${issue.values.map((value) => JSON.stringify(value)).join(', ')}`;
    case 'invalid_format':
      return issue.format === 'url' ? 'expected a URL that starts with http:// or https://' : undefined;
    case 'too_small':
      return typeof issue.input === 'number' ? `expected at least ${issue.minimum}` : 'must not be empty';
    case 'too_big':
      return `expected at most ${issue.maximum}`;
    default:
      return undefined;
  }
}

function unknownKey(table: Path, key: string): Problem {
  const home = fixedPaths().find((path) => path.length > 1 && path.at(-1) === key);
  const advice = home ? `It belongs under [${home.slice(0, -1).join('.')}].` : suggest(key, keysAt(table));
  return { path: [...table, key], message: `unknown key. ${advice}` };
}

export function problemsOf(issue: z.core.$ZodIssue): Problem[] {
  if (issue.code === 'unrecognized_keys') return issue.keys.map((key) => unknownKey(issue.path, key));
  const { message } = (issue.code === 'invalid_key' && issue.issues[0]) || issue;
  return [{ path: issue.path, message }];
}

/** As TOML would spell it: `models."my model".source`, `keys.app.models[0]`. */
export function spell(path: Path): string {
  const parts = path.map((key) => {
    if (typeof key === 'number') return `[${key}]`;
    const text = clip(String(key), 120);
    return `.${/^[\w-]+$/.test(text) ? text : JSON.stringify(text)}`;
  });
  return parts.join('').slice(1);
}
