// A page's address is the URL's fragment, so it works under any proxy's prefix and collides with no route.
import { useEffect, useState } from 'preact/hooks';

export type Query = Record<string, string | null | undefined>;

export function withQuery(path: string, query: Query = {}): string {
  const given = Object.entries(query).flatMap(([name, value]) => (value ? [[name, value]] : []));
  return given.length > 0 ? `${path}?${new URLSearchParams(given)}` : path;
}

export const linkTo = (path: string, query?: Query) => `#/${withQuery(path, query)}`;

export function currentLocation() {
  const { pathname, searchParams } = new URL(`page://host/${location.hash.replace(/^#\/*/, '')}`);
  const [section = '', name = ''] = pathname.split('/').slice(1);
  return { path: pathname.slice(1), section, name, query: Object.fromEntries(searchParams) as Query };
}

/** Stays on the page. Whatever `changes` sets to nothing is removed. */
export function changeQuery(changes: Query): void {
  const { path, query } = currentLocation();
  location.hash = linkTo(path, { ...query, ...changes });
}

export function useLocation() {
  const [current, setCurrent] = useState(currentLocation);
  useEffect(() => {
    const update = () => setCurrent(currentLocation());
    update();
    addEventListener('hashchange', update);
    return () => removeEventListener('hashchange', update);
  }, []);
  return current;
}
