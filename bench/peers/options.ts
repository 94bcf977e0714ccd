import { parseArgs } from 'node:util';
import { SERVERS } from './servers.ts';

const ROWS = ['mixed', 'short', 'rate', 'int8', 'tiny', 'lone', 'slow', 'resnet', 'polled', 'memory', 'kill'];
const SERVER_IDS = SERVERS.map(({ id }) => id);

export const USAGE = `npm run bench -- --peers [FLAGS]
  --rows A,B      of: ${ROWS.join(', ')}
  --skip A,B      leaves out these rows
  --servers A,B   of: ${SERVER_IDS.join(', ')}
  --rounds N      interleaved rounds (3)
  --scale X       multiplies the length of every load (1)
  --resweep       searches for the peers' best settings, instead of using the recorded ones
  --out FOLDER    for results.json, tables.md, latency.svg and logs (.cache/peers/results)`;

function choose(flag, text, known) {
  const chosen = text?.split(',') ?? known;
  const unknown = chosen.find((name) => !known.includes(name));
  if (unknown !== undefined) throw new Error(`--${flag} has no "${unknown}".`);
  return known.filter((name) => chosen.includes(name));
}

export function readOptions(args) {
  const [text, flag] = [{ type: 'string' }, { type: 'boolean' }];
  const { values } = parseArgs({
    args,
    options: {
      peers: flag,
      resweep: flag,
      rows: text,
      skip: text,
      servers: text,
      rounds: text,
      scale: text,
      out: text,
    },
  });
  const [rounds, scale] = [Number(values.rounds ?? 3), Number(values.scale ?? 1)];
  if (!(Number.isInteger(rounds) && rounds >= 1 && rounds <= 99)) throw new Error('--rounds is 1 to 99.');
  if (!(scale >= 0.05 && scale <= 30)) throw new Error('--scale is 0.05 to 30.');
  const skipped = values.skip ? choose('skip', values.skip, ROWS) : [];
  return {
    ...values,
    rows: choose('rows', values.rows, ROWS).filter((row) => !skipped.includes(row)),
    servers: choose('servers', values.servers, SERVER_IDS),
    rounds,
    scale,
  };
}
