// How long does a caller wait when something dies, and how soon does one hear that Redis has gone?
import { plainCall, slicesLoaded, startFleet, startLoad } from '../../test/fleet/support.ts';
import { slow } from '../../test/support/graphs.ts';
import { cleanUp, signal, until } from '../../test/support/processes.ts';
import { startRedis } from '../../test/support/redis.ts';
import { startRedisProxy } from '../../test/support/redis-proxy.ts';
import { report } from '../report.ts';

const CALLERS = 64;
const graphs = { slow: slow(2) };

/** The slowest of all the calls around one fault. `damage` resolves once the fault has been dealt with. */
async function measure(what, targetMs, hosts, damage) {
  const fleet = await startFleet({ graphs, hosts });
  const load = startLoad(CALLERS, plainCall(fleet.gateway, 'slow', 0));
  await load.progress(1000);
  load.slowestMs = 0;
  await damage(fleet);
  await load.progress(1000);
  const { slowestMs, failures } = await load.stop();
  await cleanUp();
  return [
    [`${what}: slowest call (ms)`, slowestMs, `at most ${targetMs}`, slowestMs <= targetMs],
    [`${what}: failed calls`, failures.length, 'none', failures.length === 0],
  ];
}

const kill =
  (program) =>
  async ({ hosts: [host] }) => {
    const [victim] = host.pidsOf(program);
    signal(victim, 'SIGKILL');
    await until(() => host.pidsOf(program).some((pid) => pid !== victim));
  };

async function vanish({ gateway, hosts: [host] }) {
  await host.killAll();
  await slicesLoaded(gateway, 1);
}

async function measureRefusals() {
  const proxy = await startRedisProxy(await startRedis());
  const { gateway } = await startFleet({ redis: proxy });
  const rows = [];
  for (const [what, fault] of [
    ['Redis frozen', proxy.freeze],
    ['Redis refusing', proxy.refuse],
  ]) {
    fault();
    const load = startLoad(CALLERS, plainCall(gateway));
    await until(() => load.failures.length >= 2 * CALLERS);
    const { slowestMs, failures } = await load.stop();
    const held = slowestMs <= 2000 && failures.every((code) => code === 'redis_unavailable');
    rows.push([`${what}: slowest 503 (ms)`, slowestMs, 'at most 2000', held]);
    proxy.restore();
    const restoredAt = performance.now();
    await until(async () => (await plainCall(gateway)(1)) === null);
    rows.push([`${what}: first answer once it is back (ms)`, performance.now() - restoredAt]);
  }
  return rows;
}

export default async function run() {
  return report([
    ...(await measure('Engine killed', 2000, 1, kill('engine.js'))),
    ...(await measure('Consumer killed', 2000, 1, kill('consumer.js'))),
    ...(await measure('Host vanished', 10_000, 2, vanish)),
    ...(await measureRefusals()),
  ]);
}
