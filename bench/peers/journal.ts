import { mkdirSync, writeFileSync } from 'node:fs';
import { availableParallelism, cpus } from 'node:os';
import { join } from 'node:path';
import { requirements } from './install.ts';

export const figure = (value, row = '') =>
  Number.isFinite(value)
    ? value.toLocaleString('en', {
        maximumSignificantDigits: 3,
        ...(row.startsWith('cosine') && { maximumSignificantDigits: 5 }),
        ...(value >= 1000 && { maximumSignificantDigits: 4 }),
      })
    : 'no answer';

export const describe = ({ workers, batch } = {}) =>
  workers ? `${workers} × ${batch > 1 ? `batch ${batch}` : 'unbatched'}` : '';

/** Every measurement of a run, printed and saved as it is taken. */
export class Journal {
  /** `{row, server, value, setting?, sent?, refused?, wrong?}` */
  entries = [];
  /** Why a server dropped out, by its id. */
  failures = {};

  constructor(readonly plan) {
    mkdirSync(plan.out, { recursive: true });
  }

  add(row, server, entry) {
    this.entries.push({ row, server: server.id, ...entry });
    const notes = [
      describe(entry.setting),
      entry.perSecond && `p99 at ${entry.perSecond} a second`,
      entry.refused && `${entry.refused} refused`,
      entry.wrong && `${entry.wrong} WRONG`,
    ];
    const columns = [row.padEnd(11), server.name.padEnd(23), figure(entry.value, row).padStart(9)];
    const clock = `${Math.round(process.uptime())} s`.padStart(6);
    console.log([clock, ...columns, ...notes].filter(Boolean).join('  '));
    this.#save();
  }

  of = (row, id) => this.entries.filter((entry) => entry.row === row && entry.server === id);

  /** A server that fails sits out the rest of the run, and the others go on. */
  async forEach(servers, step) {
    for (const server of servers.filter(({ id }) => !this.failures[id])) {
      try {
        await step(server);
      } catch (error) {
        this.failures[server.id] = error.message;
        console.error(`${server.name} dropped out: ${error.stack}`);
        this.#save();
      }
    }
  }

  write(name, text) {
    writeFileSync(join(this.plan.out, name), text);
  }

  #save() {
    const { entries, failures } = this;
    const { rounds, scale } = this.plan;
    const machine = { cpu: cpus()[0].model, cores: availableParallelism(), node: process.version };
    const versions = requirements.match(/^\S+==\S+$/gm);
    this.write(
      'results.json',
      JSON.stringify({ machine, versions, rounds, scale, failures, entries }, null, 1),
    );
  }
}

/** Each round starts with another server, so that none always follows the same one. */
export function inTurn(servers, round) {
  const first = round % servers.length;
  return [...servers.slice(first), ...servers.slice(0, first)];
}
