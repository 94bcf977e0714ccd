// JSON for people to read and edit, with 64-bit integers kept exact.

function exactly(_: string, value: unknown, { source = '' } = {}): unknown {
  const isRounded = /^-?\d+$/.test(source) && !Number.isSafeInteger(value);
  return isRounded ? Reflect.get(JSON, 'rawJSON')(source) : value;
}

export const parseExactly = (text: string): unknown => JSON.parse(text, exactly);

/** Indented, with each list of numbers on one line. */
export const prettyJson = (value: unknown): string =>
  (JSON.stringify(value, null, 2) ?? '').replace(
    /\[\n[-+\d.e,\s]+\]/g,
    (list) => `[${list.slice(1, -1).trim().replace(/\s+/g, ' ')}]`,
  );

/** Text that is not JSON is left as it is. */
export function indented(text: string): string {
  try {
    return prettyJson(parseExactly(text));
  } catch {
    return text;
  }
}

export const isRecord = (value: unknown): value is Record<string, unknown> =>
  typeof value === 'object' && value !== null && !Array.isArray(value);
