const brief = new Intl.NumberFormat('en', { maximumSignificantDigits: 3 });
const whole = new Intl.NumberFormat('en', { maximumFractionDigits: 0 });

/** @param {number} value */
export const count = (value) => (value < 10 ? String(Number(value.toFixed(1))) : whole.format(value));

/** @param {number} seconds */
export function duration(seconds) {
  if (seconds < 0.9995) return `${brief.format(Number((seconds * 1000).toFixed(2)))} ms`;
  return seconds < 120 ? `${brief.format(seconds)} s` : `${brief.format(seconds / 60)} min`;
}

/** @param {number} bytes */
export const mebibytes = (bytes) => `${whole.format(bytes / 2 ** 20)} MiB`;

/** @param {string | number} instant */
export function clock(instant) {
  const date = new Date(instant);
  const isToday = date.toDateString() === new Date().toDateString();
  return date.toLocaleString([], {
    hourCycle: 'h23',
    timeStyle: 'medium',
    dateStyle: isToday ? undefined : 'short',
  });
}

/** @param {string} text @param {number} max */
export const clip = (text, max) => (text.length > max ? `${text.slice(0, max)}…` : text);

/** Indented, with each list of numbers on one line. @param {unknown} value */
export const prettyJson = (value) =>
  JSON.stringify(value, null, 2).replace(
    /\[\n[-+\d.e,\s]+\]/g,
    (list) => `[${list.slice(1, -1).trim().replace(/\s+/g, ' ')}]`,
  );

/** @param {unknown} error */
export const messageOf = (error) => (error instanceof Error ? error.message : String(error));
