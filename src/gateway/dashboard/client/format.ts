const brief = new Intl.NumberFormat('en', { maximumSignificantDigits: 3 });
const whole = new Intl.NumberFormat('en', { maximumFractionDigits: 0 });

export const count = (value: number) =>
  value < 10 ? String(Number(value.toPrecision(2))) : whole.format(value);

export const percent = (share: number) => `${brief.format(share * 100)}%`;

export function duration(seconds: number): string {
  if (seconds < 0.9995) return `${brief.format(Number((seconds * 1000).toFixed(2)))} ms`;
  if (seconds < 120) return `${brief.format(seconds)} s`;
  return seconds < 7200 ? `${brief.format(seconds / 60)} min` : `${brief.format(seconds / 3600)} h`;
}

export function clock(instant: string | number): string {
  const date = new Date(instant);
  const isToday = date.toDateString() === new Date().toDateString();
  const dateStyle = isToday ? undefined : 'short';
  return date.toLocaleString([], { hourCycle: 'h23', timeStyle: 'medium', dateStyle });
}

export const shortVersion = (version: string) => version.slice(0, 12);
