// Redis runs a script from its top each time, so every function that it defines costs each call, used or not.

/** At the left margin: on one line, or down to the first `end` at the margin. */
const DEFINITION = /^local function (\w+)(?:.* end$|[\s\S]*?^end$)/gm;

const wordsIn = (lua: string) => lua.replace(/^\s*--.*/gm, '').match(/\w+/g) ?? [];

/** Drops the local functions that nothing reaches. Any mention of a name keeps its function. */
export function withoutUnusedFunctions(lua: string): string {
  const definitions = new Map<string, string>();
  const rest = lua.replace(DEFINITION, (text, name) => {
    definitions.set(name, `${definitions.get(name) ?? ''}\n${text}`);
    return '';
  });
  const used = new Set(wordsIn(rest));
  for (const name of used) for (const word of wordsIn(definitions.get(name) ?? '')) used.add(word);
  return lua.replace(DEFINITION, (text, name) => (used.has(name) ? text : ''));
}
