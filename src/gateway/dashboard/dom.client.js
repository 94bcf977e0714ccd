// Elements are built, never parsed, so whatever a caller sent stays text.

/** @typedef {Node | string | false | null | undefined} Child */
/** @typedef {Record<string, string | number>} Attributes */

/** @template {Element} T @param {T} element @param {Attributes} attributes @param {Child[]} children */
function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, String(value));
  for (const child of children) if (child) element.append(child);
  return element;
}

/** @param {string} tag With its classes, such as `p.muted`. @param {Child[]} children */
export function html(tag, ...children) {
  const [name = '', ...classes] = tag.split('.');
  return fill(document.createElement(name), classes.length > 0 ? { class: classes.join(' ') } : {}, children);
}

/** @param {string} tag @param {Attributes} attributes @param {Child[]} children */
export const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS('http://www.w3.org/2000/svg', tag), attributes, children);

/** @param {HTMLElement} element @param {Attributes} attributes */
export const withAttributes = (element, attributes) => fill(element, attributes, []);

/** @template {HTMLElement} [T=HTMLElement] @param {string} id @param {new () => T} [kind] @returns {T} */
export function byId(id, kind) {
  const element = document.getElementById(id);
  if (!(element instanceof (kind ?? HTMLElement))) throw new Error(`The page has no #${id}.`);
  return /** @type {T} */ (element);
}

/** @param {HTMLElement} group */
export const chosenIn = (group) => [...group.querySelectorAll('input')].find(({ checked }) => checked)?.value;

/** @type {WeakMap<Element, string>} */
const markupAsBuilt = new WeakMap();

/**
 * Leaves alone each child that would not change, so that it keeps its focus, selection and open details.
 * @param {Element} parent @param {Element[]} children
 */
export function update(parent, children) {
  const present = new Map([...parent.children].map((child) => [markupAsBuilt.get(child), child]));
  const wanted = children.map((child) => {
    const kept = present.get(child.outerHTML) ?? child;
    present.delete(child.outerHTML);
    markupAsBuilt.set(kept, child.outerHTML);
    return kept;
  });
  for (const child of [...parent.children]) if (!wanted.includes(child)) child.remove();
  for (const [index, child] of wanted.entries()) {
    if (parent.children[index] !== child) parent.insertBefore(child, parent.children[index] ?? null);
  }
}

/** @param {string} id @param {Element[]} rows @param {string} ifNone */
export const updateList = (id, rows, ifNone) =>
  update(byId(id), rows.length > 0 ? rows : [html('li.empty', ifNone)]);

const wordsByTone = {
  good: ['ready', 'succeeded', 'delivered'],
  warn: ['loading', 'paused', 'pending', 'starting', 'processing'],
  bad: ['failed', 'offline', 'down'],
};

/** @param {string} state */
export function badge(state, text = state) {
  const [tone = 'plain'] = Object.entries(wordsByTone).find(([, words]) => words.includes(state)) ?? [];
  return html(`span.badge.${tone}`, text);
}

/** @param {[tone: string, share: number][]} parts Shares of 1. Their figures belong in text beside it. */
export function bar(parts) {
  const pieces = parts.map(([tone, share]) => {
    const piece = html(`span.${tone}`);
    piece.style.width = `${Math.min(100, share * 100).toFixed(1)}%`;
    return piece;
  });
  return html('div.bar', ...pieces);
}
