// Keeping a call under its upstream's base URL.

/** More layers of percent-encoding than any real path has. */
const DECODINGS_MAX = 4;

const decodeOnce = (text: string) =>
  text.replace(/%(?:u00)?([\da-f]{2})/gi, (_, hex: string) => String.fromCharCode(Number.parseInt(hex, 16)));

/** Servers variously take "\" for "/", ignore what follows ";" or NUL, drop white space, and accept overlong UTF-8. */
const climbs = /(^|[/\\])\s*\.\s*\.\s*($|[/\\;?#\0])|[\xc0\xc1][\x80-\xbf]|\xe0\x80/;

/** Whether any server, after any amount of decoding, could read a step upwards in the path. */
export function mayClimb(path: string): boolean {
  let text = path;
  for (let round = 0; round <= DECODINGS_MAX; round++) {
    if (climbs.test(text)) return true;
    const decoded = decodeOnce(text);
    if (decoded === text) return false;
    text = decoded;
  }
  return true;
}

/** The query without some parameters. The rest keep their exact spelling. */
export function dropParameters(query: string, drops: (name: string, value: string) => boolean): string {
  const isDropped = (part: string) =>
    [...new URLSearchParams(part)].some(([name, value]) => drops(name, value));
  return query
    .split('&')
    .filter((part) => !isDropped(part))
    .join('&');
}

/** What follows the method on the request line. It is joined as text, so no path can name another host. */
export function requestTarget(base: URL, { path, query }: { path: string; query: string }): string {
  const whole = path === '' ? base.pathname : base.pathname.replace(/\/$/, '') + path;
  const queries = [dropParameters(query, (name) => base.searchParams.has(name)), base.search.slice(1)];
  const search = queries.filter(Boolean).join('&');
  return search ? `${whole}?${search}` : whole;
}
