// What the vendors' mocks share: an account with limits for each model, and a model that says "Hello there".
import { setTimeout as delay } from 'node:timers/promises';

/** The text in a prompt, whichever vendor's shape it has. */
export function textOf(value) {
  if (typeof value === 'string') return value;
  if (Array.isArray(value)) return value.map(textOf).join('');
  return value ? textOf(value.text ?? value.content ?? value.parts) : '';
}

export const PARTS = ['Hello', ' there'];

export function accountOf({
  limits = {},
  models = {},
  minuteMs = 60_000,
  latencyMs = 0,
  outputTokens = 20,
  charactersPerToken = 4,
  ...rest
}) {
  const meters = new Map();
  return {
    ...rest,
    minuteMs,
    /** Set it to one of the vendor's `stops` to refuse every call in that way. */
    stop: undefined,
    limitsOf: (model) => models[model] ?? limits,

    /** One for each unit that the model has a limit in. */
    metersOf(model, makeMeter) {
      if (!meters.has(model)) {
        const made = Object.entries(this.limitsOf(model)).map(([unit, limit]) => [
          unit,
          makeMeter(limit, unit),
        ]);
        meters.set(model, Object.fromEntries(made));
      }
      return meters.get(model);
    },

    tokensIn: (prompt) => Math.ceil(textOf(prompt).length / charactersPerToken),

    /** Resolves with the length of the answer, which a call may choose with `x-output-tokens`. */
    async generate(call, most = Infinity) {
      if (latencyMs) await delay(latencyMs);
      return Math.min(most, Number(call.headers['x-output-tokens'] ?? outputTokens));
    },
  };
}

/** Takes the whole cost and gives nothing, or takes nothing and gives the unit that lacks room, and for how long. */
export function charge(call, meters, cost, needed = cost) {
  const [lack] = Object.entries(meters)
    .filter(([unit, meter]) => meter.left(call.at) < needed[unit])
    .map(([unit, meter]) => ({ unit, meter, waitMs: Math.ceil(meter.msUntil(needed[unit], call.at)) }))
    .sort((a, b) => b.waitMs - a.waitMs);
  call.refused = lack !== undefined;
  if (lack) return lack;
  for (const [unit, meter] of Object.entries(meters)) meter.take(cost[unit], call.at);
  call.charged = { ...cost };
  return undefined;
}

/** The headers that `fieldsOf(unit, meter)` gives for each meter. */
export const headersFor = (meters, fieldsOf) =>
  Object.assign({}, ...Object.entries(meters).map(([unit, meter]) => fieldsOf(unit, meter)));

/** A stream's last event waits for `account.holdStream`, if that is a promise. */
export async function sendEvents(account, response, events, headers = {}) {
  response.writeHead(200, { 'content-type': 'text/event-stream', ...headers });
  for (const event of events.slice(0, -1)) response.write(event);
  await account.holdStream;
  response.end(events.at(-1));
}
