import { parseArgs } from 'node:util';
import { SERVERS } from './servers.ts';

const ROWS = ['mixed', 'short', 'rate', 'tiny', 'lone', 'resnet', 'polled', 'memory', 'kill'];
const SERVER_IDS = SERVERS.map(({ id }) => id);

export const USAGE = `npm run bench -- --peers [FLAGS]
  --rows A,B      of: ${ROWS.join(', ')}
  --servers A,B   of: ${SERVER_IDS.join(', ')}
  --rounds N      interleaved rounds (3)
  --scale X       multiplies the length of every load (1)
  --resweep       ignores the peers' best settings from an earlier run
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
    options: { peers: flag, resweep: flag, rows: text, servers: text, rounds: text, scale: text, out: text },
  });
  const [rounds, scale] = [Number(values.rounds ?? 3), Number(values.scale ?? 1)];
  if (!(Number.isInteger(rounds) && rounds >= 1 && rounds <= 99)) throw new Error('--rounds is 1 to 99.');
  if (!(scale >= 0.05 && scale <= 30)) throw new Error('--scale is 0.05 to 30.');
  return {
    ...values,
    rows: choose('rows', values.rows, ROWS),
    servers: choose('servers', values.servers, SERVER_IDS),
    rounds,
    scale,
  };
}
