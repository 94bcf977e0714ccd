// Does the damage, and undoes what an operator or an init system would.
import { setTimeout as delay } from 'node:timers/promises';
import { descendantsOf, signal, until } from '../support/processes.ts';

/** How long a fault waits for a process that an earlier one killed. */
const RETURN_MS = 60_000;

async function freeze(pids, holdMs) {
  for (const pid of pids) signal(pid, 'SIGSTOP');
  await delay(holdMs);
  for (const pid of pids) signal(pid, 'SIGCONT');
}

async function harmRedis(redis, { harm, holdMs }) {
  if (harm === 'freeze') return freeze([redis.process.pid], holdMs);
  await redis.process.killAll();
  await delay(holdMs);
  await redis.restart();
}

async function harmConnections({ proxy }, { harm, holdMs }) {
  proxy[harm === 'stall' ? 'freeze' : harm]();
  await delay(holdMs);
  proxy.restore();
}

async function harmMember(member, { harm, victim, holdMs }) {
  const { pid, exited } = member.sluice;
  const pids = victim === 'host' ? [pid, ...descendantsOf(pid)] : [pid];
  if (harm === 'freeze') return freeze(pids, holdMs);
  for (const each of pids) signal(each, 'SIGKILL');
  await Promise.all([exited, delay(holdMs)]);
  await member.start();
}

/** Its supervisor brings it back. */
async function harmChild(host, { harm, victim, holdMs, choose }) {
  const pid = await until(
    () => choose(host.sluice.pidsOf(`dist/${victim}.js`)),
    `${host.name} to have a ${victim} process`,
    RETURN_MS,
  );
  if (harm === 'freeze') return freeze([pid], holdMs);
  signal(pid, 'SIGKILL');
}

/** The part of the fleet that a fault falls on, and how to inflict it. `inflict` resolves when it is over. */
export function aim({ redis, gateways, hosts }, fault) {
  const at = (site, harm) => ({ site: site.name ?? 'redis', inflict: () => harm(site, fault) });
  const { victim, choose } = fault;
  if (victim === 'redis') return at(redis, harmRedis);
  if (victim === 'connections') return at(choose([...gateways, ...hosts]), harmConnections);
  if (victim === 'gateway') return at(choose(gateways), harmMember);
  return at(choose(hosts), victim === 'host' || victim === 'supervisor' ? harmMember : harmChild);
}

const FORGET_A_CLAIM = `
  for _, key in ipairs(redis.call('KEYS', '{sluice}:claimed:*')) do
    for _, id in ipairs(redis.call('SMEMBERS', key)) do
      local job = cmsgpack.unpack(redis.call('GET', '{sluice}:job:' .. id))
      if job.pollable and not job.deadline and not job.webhook then
        job.turn = 'nobody/0'
        redis.call('SET', '{sluice}:job:' .. id, cmsgpack.pack(job))
        return redis.call('SREM', key, id)
      end
    end
  end`;

/**
 * Breaks recovery from outside: Redis forgets that a worker holds one job, so nothing settles it or puts
 * it back, and forgets one webhook's retry. Gives up when `isOver`.
 */
export async function breakRecovery({ redis: { client } }, isOver) {
  const repeat = async (damage) => {
    while (!isOver() && !(await damage().catch(() => false))) await delay(2);
  };
  await Promise.all([
    repeat(() => client.eval(FORGET_A_CLAIM, 0)),
    repeat(async () => (await client.zpopmin('{sluice}:bull:webhooks:delayed')).length),
  ]);
}
