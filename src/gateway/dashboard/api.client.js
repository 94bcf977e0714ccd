// Calls to the gateway. Paths are relative, so that a proxy may serve it under a prefix.

const KEY_ITEM = 'sluice-key';
const TIMEOUT_MS = 10_000;

export class Refusal extends Error {
  /** @param {number} status @param {string} message */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

export const hasKey = () => sessionStorage.getItem(KEY_ITEM) !== null;
/** @param {string} key */
export const rememberKey = (key) => sessionStorage.setItem(KEY_ITEM, key);
export const forgetKey = () => sessionStorage.removeItem(KEY_ITEM);

/** Keeps 64-bit integers exact. @param {string} _ @param {unknown} value @param {{source?: string}} [context] */
function exactly(_, value, { source = '' } = {}) {
  const isRounded = /^-?\d+$/.test(source) && !Number.isSafeInteger(value);
  return isRounded ? Reflect.get(JSON, 'rawJSON')(source) : value;
}

/** @template T @param {string} path @param {RequestInit} [init] @returns {Promise<T>} */
export async function call(path, init = {}) {
  const headers = new Headers(init.headers);
  if (hasKey()) headers.set('authorization', `Bearer ${sessionStorage.getItem(KEY_ITEM)}`);
  const signal = init.signal ?? AbortSignal.timeout(TIMEOUT_MS);
  const response = await fetch(path, { ...init, headers, signal, cache: 'no-store' }).catch(() => {
    throw new Error('The gateway does not answer.');
  });
  if (response.ok) return JSON.parse(await response.text(), exactly);
  const problem = await response.json().catch(() => null);
  throw new Refusal(response.status, problem?.detail ?? `The gateway answered ${response.status}.`);
}
