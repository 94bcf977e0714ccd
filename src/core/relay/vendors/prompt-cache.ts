// The starts of a prompt that Anthropic may have in its cache.
import { isJsonObject, type Json, type JsonObject, memberOf, stringifyJson } from '../../json.ts';
import type { CachePrefix } from '../message.ts';
import { tokensIn } from '../tokens.ts';

/** Anthropic allows four breakpoints, and looks for a hit up to twenty blocks before one. */
const BREAKPOINTS_MAX = 4;
const LOOK_BACK = 20;

const blocksIn = (content: Json | undefined): JsonObject[] =>
  typeof content === 'string' ? [{ text: content }] : [content].flat().filter(isJsonObject);

/** FNV-1a. A collision only makes one reservation too small. */
function extendHash(hash: number, text: string): number {
  let next = hash;
  for (let at = 0; at < text.length; at++) next = Math.imul(next ^ text.charCodeAt(at), 0x01000193);
  return next;
}

/** Shortest first. The last ends at the last breakpoint. */
export function cachePrefixesOf(request: JsonObject): CachePrefix[] | undefined {
  const contents = [request.messages].flat().map((message) => memberOf(message, 'content'));
  const blocks = [request.tools, request.system, ...contents].flatMap(blocksIn);
  const marked = blocks.flatMap((block, at) => (block.cache_control ? [at] : []));
  // At the top level, it marks the last block.
  const breakpoints = [...marked, ...(request.cache_control ? [blocks.length - 1] : [])].slice(
    -BREAKPOINTS_MAX,
  );
  const end = breakpoints.at(-1);
  if (end === undefined) return undefined;

  let hash = extendHash(0x811c9dc5, stringifyJson(request.model));
  let tokens = 0;
  return blocks.slice(0, end + 1).flatMap((block, at) => {
    // A conversation moves its breakpoint along, and may then write the same text without a block.
    hash = extendHash(hash, stringifyJson(block.text ?? { ...block, cache_control: undefined }));
    tokens += tokensIn(block);
    const isBreakpoint = breakpoints.includes(at);
    return isBreakpoint || end - at <= LOOK_BACK ? [{ hash, tokens, isBreakpoint }] : [];
  });
}
