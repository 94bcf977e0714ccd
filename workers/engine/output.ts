import type { Log } from '../../src/core/log.ts';

/** The log is synchronous, so a model that prints in a loop would otherwise cost the consumer its leases. */
const LINES_PER_SECOND_MAX = 2000;

/** Returns a function that logs one line of an engine's output. */
export function outputLogger(
  log: Log,
  fields: Record<string, unknown>,
  now = Date.now,
): (line: string) => void {
  let since = 0;
  let lines = 0;
  return (line) => {
    if (now() - since >= 1000) [since, lines] = [now(), 0];
    lines++;
    if (lines <= LINES_PER_SECOND_MAX) log.info(fields, line);
    else if (lines === LINES_PER_SECOND_MAX + 1) {
      log.warn(fields, `Dropping the engine's output beyond ${LINES_PER_SECOND_MAX} lines a second`);
    }
  };
}
