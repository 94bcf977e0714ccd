// Strict loopback stand-ins for vendors, each written from that vendor's own pages.
import { sendJson, startUpstream } from '../upstream.ts';
import { accountOf } from './account.ts';
import * as anthropic from './anthropic.ts';
import * as azure from './azure.ts';
import * as gemini from './gemini.ts';
import * as github from './github.ts';
import * as openai from './openai.ts';

export const mockVendors = { openai, azure, anthropic, gemini, github };
const KEY = 'the-vendors-key';

/**
 * `limits` are a minute's worth for each model, such as `{requests: 60, tokens: 9000}`, and `models` replaces
 * them for some. `minuteMs` shortens the minute. Other options: `latencyMs`, `jitterMs`, `outputTokens` and
 * `charactersPerToken`. It is a `startUpstream` whose calls also have `model` and `charged`.
 */
export async function startVendor(name, { jitterMs, ...options } = {}) {
  const vendor = mockVendors[name];
  const account = accountOf(options);
  const mock = await startUpstream({
    jitterMs,
    answer(call, response) {
      const stop = vendor.keyOf(call) === KEY ? account.stop : 'key';
      return stop ? sendJson(response, ...vendor.stops[stop]) : vendor.answer(account, call, response);
    },
  });
  return Object.assign(mock, {
    account,
    /** For an upstream that points at it. */
    settings: { url: mock.url, vendor: name, headers: vendor.credentials(KEY) },
    /** `request(model, prompt, maxTokens)` gives a call's `{path, body}`. */
    request: vendor.request,
    /** What one model was charged in one unit, in the shape that `peakOf` and `quotaUsed` take as tokens. */
    spends: (model, unit) =>
      mock.calls
        .filter((call) => call.model === model && call.charged)
        .map(({ at, charged }) => ({ at, tokens: charged[unit] })),
  });
}
