import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { folderWith, root, until } from './processes.ts';

/** Settings for simulated.py, which lists the options. */
export const simulated = (options = {}, settings = {}) => ({
  source: join(root, 'test/support/simulated.py'),
  options,
  ...settings,
});

/** A simulated model whose batches can be read back, and held at a gate. */
export function observedModel(options = {}, settings = {}) {
  const folder = folderWith();
  const journal = join(folder, 'journal');
  const batches = () =>
    existsSync(journal)
      ? readFileSync(journal, 'utf8')
          .trim()
          .split('\n')
          .filter(Boolean)
          .map((line) => JSON.parse(line))
      : [];
  let gates = 0;
  return {
    settings: simulated({ ...options, journal }, settings),
    batches,
    inputs: () => batches().flat(),
    /** An input that keeps the engine until `open`. */
    gate() {
      const gate = join(folder, `gate-${gates++}`);
      return {
        input: { gate },
        reached: () => until(() => batches().some((batch) => batch.some((input) => input.gate === gate))),
        open: () => writeFileSync(gate, ''),
      };
    },
  };
}
