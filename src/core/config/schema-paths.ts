// Questions to the schema about one setting, named by its path.
import { parse } from 'smol-toml';
import { z } from 'zod';
import { configSchema } from './config.ts';

export type Path = readonly PropertyKey[];
export type Table = Record<string, unknown>;

export const isTable = (value: unknown): value is Table =>
  typeof value === 'object' && value !== null && !Array.isArray(value) && !(value instanceof Date);

export function valueAt(value: unknown, [key, ...rest]: Path): unknown {
  if (key === undefined) return value;
  const holdsIt = typeof value === 'object' && value !== null && Object.hasOwn(value, key);
  return holdsIt ? valueAt(Reflect.get(value, key), rest) : undefined;
}

function unwrap(schema: z.core.$ZodType | undefined): z.core.$ZodType | undefined {
  if (schema instanceof z.ZodPipe) return unwrap(schema.in);
  const isWrapper =
    schema instanceof z.ZodOptional || schema instanceof z.ZodDefault || schema instanceof z.ZodPrefault;
  return isWrapper ? unwrap(schema.unwrap()) : schema;
}

function schemaAt(path: Path): z.core.$ZodType | undefined {
  return path.reduce<z.core.$ZodType | undefined>((outer, key) => {
    const schema = unwrap(outer);
    if (schema instanceof z.ZodRecord) return schema.valueType;
    if (schema instanceof z.ZodArray) return schema.element;
    return schema instanceof z.ZodObject && Object.hasOwn(schema.shape, key)
      ? schema.shape[String(key)]
      : undefined;
  }, configSchema);
}

/** The keys that the table at `path` may have; none where the user chooses the names. */
export function keysAt(path: Path): string[] {
  const schema = unwrap(schemaAt(path));
  return schema instanceof z.ZodObject ? Object.keys(schema.shape) : [];
}

/** Every setting outside the tables that users name, such as `["server", "port"]`. */
export function fixedPaths(path: string[] = []): string[][] {
  if (unwrap(schemaAt(path)) instanceof z.ZodRecord) return [];
  const keys = keysAt(path);
  return keys.length === 0 ? [path] : keys.flatMap((key) => fixedPaths([...path, key]));
}

function asToml(text: string): unknown {
  try {
    return parse(`value = ${text}`).value;
  } catch {
    return text;
  }
}

/** Flags and variables are always text. This reads one as the number, boolean or list that its setting wants. */
export function fromText(path: Path, text: string): unknown {
  const schema = schemaAt(path);
  const list = text.split(',').map((item) => item.trim());
  const readings = [text, asToml(text), asToml(text.toLowerCase())];
  const fits = (reading: unknown) => schema !== undefined && z.safeParse(schema, reading).success;
  const wantsList = unwrap(schema) instanceof z.ZodArray;
  if (wantsList) return readings.find(Array.isArray) ?? list;
  if (readings.some(fits)) return readings.find(fits);
  if (list.length > 1 && fits(list)) return list;
  return unwrap(schema) instanceof z.ZodNumber ? asToml(text) : text;
}
