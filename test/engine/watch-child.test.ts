import { spawn } from 'node:child_process';
import { expect, test, vi } from 'vitest';
import { watchChild } from '../../workers/process/watch-child.ts';
import { signal } from '../support/processes.ts';

// Only root can make a cgroup to run out of memory in, so the kernel's counter is a stand-in.
const kernel = vi.hoisted(() => ({ oomKills: 7 }));
vi.mock('../../workers/process/memory.ts', async (original) => ({
  ...(await original()),
  oomKillCount: () => kernel.oomKills,
}));

test.each([0, 1])('a SIGKILL counts as out of memory only if the kernel counted one: %i', async (kills) => {
  const child = spawn('sleep', ['600']);
  const { ended } = watchChild(child);
  kernel.oomKills += kills;
  child.kill('SIGKILL');
  expect(await ended).toMatchObject({ signal: 'SIGKILL', oomKilled: kills > 0, killedFor: undefined });
});

test('the last lines are kept, the unfinished one too, while a grandchild holds the pipes', async () => {
  const child = spawn('sh', ['-c', 'sleep 600 & echo $!; seq 100; printf "\\033[31mlast"; exit 4']);
  const lines = [];
  const { exitCode, stderr } = await watchChild(child, { onLine: (line) => lines.push(line) }).ended;
  signal(Number(lines[0]), 'SIGKILL');
  expect(exitCode).toBe(4);
  expect(lines).toHaveLength(102);
  expect(stderr).toHaveLength(30);
  expect(stderr.slice(-2)).toEqual(['100', 'last']);
});

test('a program that cannot be spawned ends with the reason', async () => {
  expect(await watchChild(spawn('/no/such/program')).ended).toMatchObject({ spawnError: 'ENOENT' });
});
