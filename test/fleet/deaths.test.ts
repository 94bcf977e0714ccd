import { beforeAll, expect, test } from 'vitest';
import { slow } from '../support/graphs.ts';
import { signal, until } from '../support/processes.ts';
import { plainCall, startFleet, startLoad } from './support.ts';

let gateway, host;

beforeAll(async () => {
  ({
    gateway,
    hosts: [host],
  } = await startFleet({ graphs: { slow: slow(2) } }));
});

test.each(['engine.js', 'consumer.js'])(
  'kill -9 of %s under 64 synchronous callers fails none',
  async (program) => {
    const load = startLoad(64, plainCall(gateway, 'slow', 0));
    await load.progress();
    const [victim] = host.pidsOf(program);
    signal(victim, 'SIGKILL');
    await until(() => host.pidsOf(program).some((pid) => pid !== victim));
    await load.progress();
    expect((await load.stop()).failures).toEqual([]);
  },
);
