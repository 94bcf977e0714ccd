import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { roomExpectedInMs } from '../../src/core/admission.ts';
import { BatchCosts } from '../../src/core/batching/costs.ts';
import { planBatch } from '../../src/core/batching/plan.ts';
import { evictionsFor, nextToLoad, nextToServe } from '../../src/core/placement.ts';
import { parsePrefer } from '../../src/gateway/http/headers.ts';
import { needsLooseLimit } from '../../workers/process/heap.ts';

fc.configureGlobal({ seed: 21, numRuns: 500 });

describe('planBatch', () => {
  const piece = fc.record({
    priority: fc.constantFrom('high', 'low'),
    order: fc.nat(50),
    group: fc.constantFrom('a', 'b'),
    rows: fc.integer({ min: 1, max: 8 }),
    length: fc.integer({ min: 1, max: 300 }),
  });
  const limits = fc.record({ cost: fc.nat(2000), rows: fc.integer({ min: 1, max: 40 }), waste: fc.nat(100) });

  it('starts with the most urgent piece, and adds only what fits', () => {
    fc.assert(
      fc.property(fc.array(piece, { minLength: 1, maxLength: 40 }), limits, (pool, limit) => {
        const batch = planBatch(pool, limit, 'high');
        const rank = ({ priority, order }) => (priority === 'high' ? 0 : 100) + order;
        expect(rank(batch[0])).toBe(Math.min(...pool.map(rank)));
        expect(new Set(batch).size).toBe(batch.length);
        expect(new Set(batch.map(({ group }) => group)).size).toBe(1);
        if (batch.length === 1) return;
        const rows = batch.reduce((sum, each) => sum + each.rows, 0);
        expect(rows).toBeLessThanOrEqual(limit.rows);
        expect(rows * Math.max(...batch.map(({ length }) => length))).toBeLessThanOrEqual(limit.cost);
      }),
    );
  });

  it('groups by length instead of padding in arrival order', () => {
    const pool = [10, 200, 12, 210, 11].map((length, order) => ({
      priority: 'high',
      order,
      group: '',
      rows: 1,
      length,
    }));
    const batch = planBatch(pool, { cost: 4096, rows: 32, waste: 16 }, 'high');
    expect(batch.map(({ length }) => length)).toEqual([10, 11, 12]);
  });
});

describe('BatchCosts', () => {
  function serve(costs, msOf, batches = 200) {
    const caps = [];
    for (let batch = 0; batch < batches; batch++) {
      const rows = Math.min(costs.maxRows, costs.cap / costs.unit);
      costs.record(rows * costs.unit, msOf(rows));
      caps.push(rows);
    }
    return caps.slice(-31).sort((a, b) => a - b)[15];
  }
  const timed = (msOf) => {
    const costs = new BatchCosts(16, 256);
    costs.record(16, msOf(1));
    return costs;
  };

  it.each([
    ['gains nothing from batching', (rows) => 10 * rows, 1],
    ['gains until its cache overflows', (rows) => 2 + rows * (rows > 16 ? 1.5 : 1), 16],
    ['is all overhead', () => 0.1, 256],
    ['is slow, but no slower for more rows', (rows) => 500 + rows, 256],
    ['would keep callers too long', (rows) => 30 + 2 * rows, 32],
  ])('settles for a model that %s', (_, msOf, rows) => {
    expect(serve(timed(msOf), msOf)).toBe(rows);
  });

  it('recovers from a timing that interference spoiled', () => {
    const msOf = (rows) => 1 + 0.01 * rows;
    const costs = timed(msOf);
    costs.record(32, 50);
    expect(serve(costs, msOf)).toBe(256);
  });
});

describe('placement', () => {
  const demand = (fields) => ({
    ready: 1,
    high: 0,
    oldestMs: 0,
    offered: true,
    holders: 0,
    residentElsewhere: 0,
    ableElsewhere: 1,
    ...fields,
  });
  const model = (name, state, fields) => ({
    name,
    state,
    keepResident: false,
    bytes: 100,
    loadMs: 500,
    residentMs: 0,
    unusedMs: 0,
    ...fields,
  });
  const onePlace = { maxModels: 1, memoryBytes: 1e9 };
  const flooded = (residentMs) =>
    model('busy', 'resident', {
      residentMs,
      serving: { forMs: residentMs, idle: false },
      demand: demand({ ready: 5000, holders: 1 }),
    });

  it('stays with a backlog for nine times the load time, then makes way', () => {
    const quiet = model('quiet', 'absent', { demand: demand() });
    expect(nextToLoad([flooded(4000), quiet], onePlace)).toBeUndefined();
    expect(nextToLoad([flooded(4500), quiet], onePlace)).toMatchObject({
      load: quiet,
      evict: [{ name: 'busy' }],
    });
  });

  it('prefers the larger backlog, until the smaller has aged', () => {
    const pick = (smallAgeMs) =>
      nextToLoad(
        [
          model('small', 'absent', { demand: demand({ oldestMs: smallAgeMs }) }),
          model('large', 'absent', { demand: demand({ ready: 1e6, oldestMs: 1000 }) }),
        ],
        onePlace,
      ).load.name;
    expect([pick(1000), pick(4100)]).toEqual(['large', 'small']);
  });

  it('leaves a model to a slice that has it, unless that slice is far behind', () => {
    const loads = (fields) =>
      nextToLoad([model('m', 'absent', { demand: demand(fields) })], onePlace) !== undefined;
    expect(loads({ residentElsewhere: 1 })).toBe(false);
    expect(loads({ holders: 1, jobMs: 10, ready: 100 })).toBe(false);
    expect(loads({ holders: 1, jobMs: 10, ready: 1000 })).toBe(true);
  });

  it('leaves a flood for a resident model that nobody serves, after its quantum', () => {
    const other = model('other', 'resident', { demand: demand() });
    expect(nextToServe([flooded(50), other])).toBeUndefined();
    expect(nextToServe([flooded(150), other])).toBe(other);
  });

  it('lets resident models take turns, however old one backlog is', () => {
    const justServed = model('flooded', 'resident', { demand: demand({ ready: 700, oldestMs: 50_000 }) });
    const quiet = model('quiet', 'resident', { unusedMs: 200, demand: demand({ oldestMs: 200 }) });
    expect(nextToServe([justServed, quiet])).toBe(quiet);
  });

  it('refuses the jobs of a failed model only when no other slice can serve them', () => {
    const failed = (ableElsewhere) =>
      nextToServe([model('m', 'unable', { demand: demand({ ableElsewhere }) })]);
    expect([failed(1), failed(0)?.name]).toEqual([undefined, 'm']);
  });

  it('never exceeds the room, nor evicts what is kept or loading', () => {
    const resident = fc
      .record({
        state: fc.constantFrom('resident', 'loading', 'absent'),
        keepResident: fc.boolean(),
        bytes: fc.nat(500),
        unusedMs: fc.nat(),
      })
      .map((fields) => model('r', fields.state, fields));
    const room = fc.record({ maxModels: fc.integer({ min: 1, max: 4 }), memoryBytes: fc.nat(1500) });
    fc.assert(
      fc.property(fc.array(resident, { maxLength: 5 }), room, (residents, limit) => {
        const evicted = evictionsFor(model('new', 'absent'), residents, limit);
        if (!evicted) return;
        const staying = residents.filter((each) => each.state !== 'absent' && !evicted.includes(each));
        expect(evicted.filter(({ keepResident, state }) => keepResident || state !== 'resident')).toEqual([]);
        expect(staying.length).toBeLessThan(limit.maxModels);
        if (staying.every(({ keepResident }) => keepResident)) return;
        expect(staying.reduce((sum, { bytes }) => sum + bytes, 100)).toBeLessThanOrEqual(limit.memoryBytes);
      }),
    );
  });
});

it('computes Retry-After from the backlog, between a second and a minute', () => {
  const after = (queued, holders) => roomExpectedInMs({ queued, holders, jobMs: 100 });
  expect([after(1, 1), after(2000, 1), after(2000, 4), after(1e6, 1)]).toEqual([1000, 20_000, 5000, 60_000]);
});

it.each([
  [undefined, { respondAsync: false }],
  ['wait', { respondAsync: false, waitMs: Infinity }],
  ['Respond-Async, WAIT = "10"; x=y, wait=3', { respondAsync: true, waitMs: 10_000 }],
  ['wait=0, handling=lenient', { respondAsync: false }],
  ['wait=soon', { respondAsync: false }],
])('reads Prefer: %s', (header, preferences) => {
  expect(parsePrefer(header)).toEqual(preferences);
});

describe('needsLooseLimit', () => {
  const MB = 2 ** 20;

  it('loosens when full collections crowd together, and holds until they are far apart', () => {
    let isLoose = false;
    const states = [10_000, 100, 10_000, 90_000, 10_000].map((gapMs) => {
      isLoose = needsLooseLimit(isLoose, gapMs, 20 * MB);
      return isLoose;
    });
    expect(states).toEqual([false, true, true, false, false]);
  });

  it('never lets a large heap grow faster', () => {
    expect([true, false].map((isLoose) => needsLooseLimit(isLoose, 100, 500 * MB))).toEqual([false, false]);
  });
});
