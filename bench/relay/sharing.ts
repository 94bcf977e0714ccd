// What an outage costs a backlog, and what one key's trouble costs another key.
import { outages, queueCalls, spentOf } from '../../test/relay/outages.ts';
import { requestBytes } from '../http.ts';
import { latency, openLoop } from '../load.ts';
import { startUpstreams } from '../upstream-process.ts';

const LATENCY_MS = 50;
const broken = { errors: '500s', expired: '401s', unpaid: 'out-of-quota replies', resets: 'resets' };
const small = { 'sluice-tokens': 8 };

/** What the other key does to each upstream. */
const troubles = {
  flooded: {
    title: 'a flood on another model',
    settings: { limits: ['200/s'], models: { busy: { limits: ['20/s'] } } },
    start: (client) => queueCalls(client, 'flooded', 1000, { model: 'busy' }),
  },
  oversize: {
    title: 'calls of 30,000 tokens under 40,000 a minute',
    settings: { limits: ['40000 input tokens/min'] },
    start: (client) => queueCalls(client, 'oversize', 3, { model: 'm' }, { 'sluice-tokens': 30_000 }),
  },
  misused: {
    title: 'a run of calls that each get a 500',
    settings: { limits: ['200/s'] },
    start: (client) => queueCalls(client, 'misused', 1000, { model: 'm' }, { 'x-status': 500 }),
  },
};

export async function sharedUpstreams() {
  const mocks = await startUpstreams(
    Object.fromEntries([
      ...Object.keys(troubles).map((name) => [name, { latencyMs: LATENCY_MS }]),
      ...Object.keys(broken).map((kind) => [
        kind,
        { latencyMs: LATENCY_MS, outage: { kind, afterCalls: 100, ms: 30_000 } },
      ]),
    ]),
  );
  const upstreams = Object.fromEntries(
    Object.entries(mocks).map(([name, { url }]) => [
      name,
      { url, ...(name in outages ? { limits: ['50/s'] } : troubles[name].settings) },
    ]),
  );

  async function outageRows(gateway) {
    const client = gateway.as('flood');
    const backlogs = [];
    for (const kind of Object.keys(broken)) backlogs.push(await queueCalls(client, kind, 1100));
    const spent = await Promise.all(backlogs.map((ids) => spentOf(client, ids)));
    return Object.values(broken).map((title, index) => [
      `30 s of ${title}, with 1,000 calls left at 50/s: jobs spent`,
      spent[index].length,
      'at most 10',
      spent[index].length <= 10,
    ]);
  }

  async function isolationRows(gateway) {
    const rows = [];
    for (const [name, { title, start }] of Object.entries(troubles)) {
      const headers = { authorization: 'Bearer quiet', ...small };
      const request = () => requestBytes('POST', `/relay/${name}`, { model: 'm' }, headers);
      const p95 = async () =>
        latency(await openLoop({ port: gateway.port, request, perSecond: 20, ms: 5000 }), 0.95);
      const quiet = await p95();
      await start(gateway.as('flood'));
      const ratio = (await p95()) / quiet;
      rows.push([
        `A key's p95 beside ${title}, over its quiet ${Math.round(quiet)} ms`,
        ratio,
        'at most 2',
        ratio <= 2,
      ]);
    }
    return rows;
  }

  return { upstreams, outageRows, isolationRows };
}
