// What a seed decides: every job, and every fault. Timing is left to the machine.
import { hash } from 'node:crypto';

/** In [0, 1), and the same for the same arguments. */
const draw = (...labels) => Number.parseInt(hash('sha1', labels.join()).slice(0, 12), 16) / 2 ** 48;
const pick = (items, ...labels) => items[Math.floor(draw(...labels) * items.length)];

/** What each model adds to its input, so that an answer from the wrong one shows. */
export const ADDS = { one: 1, two: 2, slow: 0 };

const KINDS = Object.entries({
  synchronous: { share: 7, plain: true },
  waiting: { share: 2, waits: true },
  polled: { share: 3, polls: true },
  webhook: { share: 4, webhook: true },
  canceled: { share: 1, webhook: true, cancels: true },
  expiring: { share: 1, webhook: true, polls: true, expires: true },
  relayed: { share: 1, relay: true, plain: true },
  'relayed, webhook': { share: 1, relay: true, webhook: true },
}).flatMap(([kind, { share, ...habits }]) => Array(share).fill({ kind, ...habits }));

export const RELAY_SHARE = KINDS.filter(({ relay }) => relay).length / KINDS.length;

/** `n` is the job's input, so each has an answer of its own. */
export function jobOf(seed, n) {
  return {
    n,
    ...pick(KINDS, seed, 'kind', n),
    model: pick(Object.keys(ADDS), seed, 'model', n),
    method: pick(['POST', 'PUT'], seed, 'method', n),
    gateway: pick([0, 1], seed, 'gateway', n),
    refusesFirstDelivery: draw(seed, 'delivery', n) < 0.1,
  };
}

const PROCESSES = ['gateway', 'host', 'supervisor', 'consumer', 'engine', 'relay', 'webhooks', 'redis'];

export const FAULTS = [
  ...PROCESSES.flatMap((victim) => ['kill', 'freeze'].map((harm) => ({ harm, victim }))),
  ...['cut', 'refuse', 'stall', 'sever'].map((harm) => ({ harm, victim: 'connections' })),
];

/** The longest outlasts a lease. */
const HOLDS_MS = [100, 500, 1000, 2500, 7500];

/** Dealt from a shuffled deck, so that every kind comes once before any comes twice. */
export function faultOf(seed, index) {
  const round = Math.floor(index / FAULTS.length);
  const rank = ({ harm, victim }) => draw(seed, 'deck', round, harm, victim);
  return {
    ...FAULTS.toSorted((a, b) => rank(a) - rank(b))[index % FAULTS.length],
    holdMs: pick(HOLDS_MS, seed, 'hold', index),
    choose: (items) => pick(items, seed, 'victim', index, items.length),
  };
}
