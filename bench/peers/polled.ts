// Jobs a second from the first submission to the last stored result.
import { setTimeout as delay } from 'node:timers/promises';
import { clientOf } from '../../test/support/client.ts';
import { inParallel, range } from '../../test/support/loops.ts';
import { freePort, launch } from '../../test/support/processes.ts';
import { startRedis } from '../../test/support/redis.ts';
import { requestBytes } from '../http.ts';
import { closedLoop, succeeded } from '../load.ts';
import { here } from './install.ts';
import { startInstance } from './instance.ts';
import { inTurn } from './journal.ts';
import { CALLERS } from './measure.ts';
import { SLUICE } from './servers.ts';
import { loadWork } from './work.ts';

export const BULLMQ = { id: 'bullmq', name: 'Plain BullMQ' };
const SUBMIT_MS = 2000;
const WARM_UP_ROUNDS = 3;
const DRAIN_MS_MAX = 120_000;
const POLL_MS = 10;
const READ_BACK = 100;

async function startBullmq() {
  const [redis, port] = [await startRedis(), await freePort()];
  const program = ['--import', 'tsx', here('plain-bullmq.ts'), String(redis.port)];
  const roles = [program, [...program, String(port)]].map((args) => launch(process.execPath, args));
  for (const role of roles) await role.until(() => role.output().includes('ready'), 'plain BullMQ');
  return { port, stop: () => Promise.all([...roles, redis.process].map(({ killAll }) => killAll())) };
}

async function jobRate({ port }, work, ms, isRight) {
  const requests = work.inputs.map((x) =>
    requestBytes('POST', '/v1/predictions', { model: 'm', input: { x } }),
  );
  const accepted = [];
  const onReply = (reply, index) => succeeded(reply) && accepted.push({ body: reply.body, index });
  const client = clientOf(`http://127.0.0.1:${port}`);
  const read = async ({ body }) => (await client.get(`/v1/predictions/${JSON.parse(body).id}`)).body;

  const startedAt = performance.now();
  const request = (index) => requests[index % requests.length];
  const { length: sent } = await closedLoop({ port, request, callers: CALLERS, ms, onReply });
  // Both queues run in order, so the last job marks the end. Those read back afterwards confirm it.
  while ((await read(accepted.at(-1))).status !== 'succeeded') {
    if (performance.now() - startedAt > ms + DRAIN_MS_MAX) throw new Error('The last job never succeeded.');
    await delay(POLL_MS);
  }
  const seconds = (performance.now() - startedAt) / 1000;

  const checks = await inParallel(READ_BACK, 4, async (n) => {
    const job = accepted[Math.floor((n * accepted.length) / READ_BACK)];
    const { status, output } = await read(job);
    return status === 'succeeded' && isRight(output, job.index);
  });
  const wrong = checks.filter((isSound) => !isSound).length;
  return { value: accepted.length / seconds, sent, refused: sent - accepted.length, wrong };
}

export async function polled({ plan, journal }, servers) {
  if (!plan.rows.includes('polled') || !servers.includes(SLUICE)) return;
  const work = await loadWork(plan, 'tiny');
  const sides = new Map([
    [
      SLUICE,
      { start: () => startInstance(plan, SLUICE, work), isRight: ({ y }, index) => work.matches(y, index) },
    ],
    [BULLMQ, { start: startBullmq, isRight: () => true }],
  ]);
  for (const round of range(plan.rounds)) {
    await journal.forEach(inTurn([...sides.keys()], round), async (server) => {
      const side = sides.get(server);
      side.instance ??= await side.start();
      const measure = () => jobRate(side.instance, work, SUBMIT_MS * plan.scale, side.isRight);
      if (round === 0) for (const _ of range(WARM_UP_ROUNDS)) await measure();
      journal.add('polled', server, await measure());
    });
  }
  for (const { instance } of sides.values()) await instance?.stop();
}
