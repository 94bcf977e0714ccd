// Keeping a client on the relay when a reply's headers tell it where to go next.
import type { HeaderList } from './headers.ts';
import { dropParameters } from './path.ts';

const linkHeaders = ['link', 'location', 'operation-location'];

function mapLinks(headers: HeaderList, names: readonly string[], map: (url: string) => string): HeaderList {
  return headers.map(([name, value]) => {
    if (!names.includes(name)) return [name, value];
    return [name, name === 'link' ? value.replace(/(?<=<)[^<>]*(?=>)/g, map) : map(value)];
  });
}

/** Links that lie under `base` become paths of the relay. One relative to the call's own path needs no change. */
export function relayLinks(
  headers: HeaderList,
  names: readonly string[],
  base: string,
  upstream: string,
): HeaderList {
  return mapLinks(headers, names, (link) => {
    const { origin, pathname, searchParams } = new URL(base);
    const root = pathname.replace(/\/$/, '');
    const url = /^(https?:)?\//i.test(link) ? URL.parse(link, base) : null;
    if (url?.origin !== origin || !`${url.pathname}/`.startsWith(`${root}/`)) return link;
    const query = dropParameters(url.search.slice(1), (name) => searchParams.has(name));
    return `/relay/${upstream}${url.pathname.slice(root.length)}${query && `?${query}`}${url.hash}`;
  });
}

/** Clients join a bare path to their base URL, so the gateway, which knows its own origin, completes them. */
export const absoluteLinks = (headers: HeaderList, origin: string): HeaderList =>
  mapLinks(headers, linkHeaders, (link) => (link.startsWith('/relay/') ? origin + link : link));
