// For each vendor, a backlog for two models over a pool of three endpoints, at mocks that count as that vendor does.
import { range } from '../../test/support/loops.ts';
import { quotaUsed } from '../../test/support/upstream.ts';
import { mockVendors } from '../../test/support/vendors/index.ts';
import { requestBytes } from '../http.ts';
import { closedLoop, seededRandom } from '../load.ts';
import { startUpstreams } from '../upstream-process.ts';

const ENDPOINTS = 3;
const MINUTES = 2;
/** Every limit comes to about this many calls a minute at each endpoint. */
const CALLS = 150;
const MEAN = { prompt: 1000, output: 200, maxTokens: 1500 };

/** Each model's `[unit at the mock, limit a minute, unit in the settings]`. */
const vendors = {
  openai: { big: ['tokens', CALLS * MEAN.maxTokens, 'tokens'], small: ['requests', CALLS, 'requests'] },
  azure: {
    big: ['tokens', CALLS * (MEAN.prompt + MEAN.maxTokens), 'tokens'],
    small: ['requests', 120, 'requests'],
  },
  anthropic: {
    big: ['input', CALLS * MEAN.prompt, 'input tokens'],
    small: ['output', CALLS * MEAN.output, 'output tokens'],
  },
  gemini: { big: ['input', CALLS * MEAN.prompt, 'input tokens'], small: ['requests', CALLS, 'requests'] },
};

const mapModels = (vendor, map) =>
  Object.fromEntries(Object.entries(vendors[vendor]).map(([model, limit]) => [model, map(limit)]));

export async function vendorPools() {
  const names = Object.keys(vendors);
  const mocks = await startUpstreams(
    Object.fromEntries(
      names.flatMap((vendor) => {
        const models = mapModels(vendor, ([unit, count]) => ({ [unit]: count }));
        return range(ENDPOINTS).map((n) => [vendor + n, { vendor, models, jitterMs: 10, latencyMs: 300 }]);
      }),
    ),
  );
  const poolOf = (vendor) => range(ENDPOINTS).map((n) => mocks[vendor + n]);
  const settingsOf = (vendor) => ({
    vendor,
    endpoints: poolOf(vendor).map(({ settings: { url, headers } }) => ({ url, headers })),
    models: mapModels(vendor, ([, count, unit]) => ({ limits: [`${count} ${unit}/min`] })),
  });

  /** Queues a little more than the minutes can take, and only then lets it go. */
  async function queue(gateway) {
    const setAll = (verb) =>
      Promise.all(names.map((name) => gateway.as('ops').post(`/v1/admin/upstreams/${name}/${verb}`)));
    await setAll('pause');
    const random = seededRandom(2);
    const near = (mean, spread) => Math.round(mean * (1 + spread * (2 * random() - 1)));
    function request(index) {
      const vendor = names[index % names.length];
      const model = ['big', 'small'][Math.floor(index / names.length) % 2];
      const prompt = 'word'.padEnd(4 * near(MEAN.prompt, 0.2), ' and word');
      const { path, body } = mockVendors[vendor].request(model, prompt, near(MEAN.maxTokens, 0.1));
      const headers = {
        prefer: 'respond-async',
        authorization: 'Bearer flood',
        'x-output-tokens': near(MEAN.output, 0.8),
      };
      return requestBytes('POST', `/relay/${vendor}${path}`, body, headers);
    }
    const count = names.length * 2 * Math.ceil(ENDPOINTS * CALLS * (MINUTES + 0.15));
    await closedLoop({ port: gateway.port, request, callers: 16, count });
    await setAll('resume');
  }

  async function rows() {
    const all = [];
    for (const vendor of names) {
      const calls = [];
      for (const mock of poolOf(vendor)) calls.push(...(await mock.calls()));
      calls.sort((a, b) => a.at - b.at);
      const refused = calls.filter((call) => call.refused).length;
      all.push([
        `${vendor}, three endpoints and two models: 429s at the mocks`,
        refused,
        'none',
        refused === 0,
      ]);
      for (const [model, [unit, count, text]] of Object.entries(vendors[vendor])) {
        const spends = calls
          .filter((call) => call.model === model && call.charged)
          .map(({ at, charged }) => ({ at, tokens: charged[unit] }));
        const used = quotaUsed(spends, { unit: 'tokens', count: ENDPOINTS * count, windowMs: 60_000 });
        // Azure judges requests by the second, so every second pays the margin for calls' travel times.
        const least = vendor === 'azure' && unit === 'requests' ? 90 : 95;
        all.push([`  % used of 3 × ${count} ${text}/min`, used, `${least} or more`, used >= least]);
      }
    }
    return all;
  }

  const upstreams = Object.fromEntries(names.map((vendor) => [vendor, settingsOf(vendor)]));
  return { upstreams, queue, rows, takesMs: (MINUTES * 60 + 8) * 1000 };
}
