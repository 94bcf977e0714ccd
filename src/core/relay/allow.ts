// An upstream's `allow`: the only methods and paths that may be sent to it.
// A path is compared as it is spelt and sent, so no other spelling of a forbidden one can match.
import { SluiceError } from '../errors.ts';
import { clip, quote } from '../text.ts';
import type { UpstreamEntry } from './entry.ts';
import type { UpstreamRequest } from './message.ts';

const rule = /^(\*|[A-Za-z]+) +(\/[^\s?#]*)$/;
/**
 * Leaves out whatever a server could take for the end of a segment or of the path, escaped or not.
 * Its bound keeps the matching of several `*` in one segment quick.
 */
const SEGMENT_PART = String.raw`(?:[\w.~:@=+,-]|%(?![01]|2[35EFef]|3[BFbf]|5[Cc])[\dA-Fa-f]{2}){1,256}`;
/** Some servers let these replace the method. */
const overridesMethod = /^(x-(http-)?method(-override)?|_method|\$httpmethod)$/i;

export const isAllowRule = (text: string): boolean => rule.test(text.trim());

/** A `*` stands for part of one segment. As the whole last segment, it stands for all the rest. */
function patternOf(path: string): RegExp {
  const hasRest = path.endsWith('/*');
  const literals = (hasRest ? path.slice(0, -1) : path).split(/\*+/);
  const escaped = literals.map((literal) => literal.replace(/[^\w/%-]/g, '\\$&'));
  return new RegExp(`^${escaped.join(SEGMENT_PART)}${hasRest ? '[^/].*' : ''}$`);
}

export function isAllowed(
  rules: readonly string[],
  { method, path, query, headers }: Pick<UpstreamRequest, 'method' | 'path' | 'query' | 'headers'>,
): boolean {
  const parameters = new URLSearchParams(query.replaceAll(';', '&'));
  const namesAnother = [...headers, ...parameters].some(([name]) => overridesMethod.test(name));
  if (namesAnother || /\/\.(\/|$)/.test(path)) return false;
  return rules.some((text) => {
    const [, verb = '', pattern = ''] = rule.exec(text.trim()) ?? [];
    return ['*', method].includes(verb.toUpperCase()) && patternOf(pattern).test(path || '/');
  });
}

export function refusalOfCall(
  call: UpstreamRequest,
  { name, allow }: UpstreamEntry,
): SluiceError | undefined {
  if (!allow || isAllowed(allow, call)) return undefined;
  const bound = `upstreams.${name}.allow`;
  const allowed = clip(allow.join(', '), 500) || 'nothing';
  return new SluiceError(
    'forbidden',
    `${quote(`${call.method} ${call.path}`)} is not relayed. ${bound} allows: ${allowed}. A path must be spelt the same, and the method not overridden.`,
    { bound },
  );
}
