// The curl line that `serve` prints once there is a model to call.
import { mkdirSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { canServe } from '../core/catalogue.ts';
import type { Config } from '../core/config/config.ts';
import { type Json, stringifyJson } from '../core/json.ts';
import type { Publication } from '../queue/catalogue/host-registry.ts';

/** A longer example, such as a whole image's tensor, goes in a file. */
const INLINE_LENGTH_MAX = 400;

const shellQuote = (text: string) => `'${text.replaceAll("'", `'\\''`)}'`;

function bodyArgument(example: Json, dataDir: string): string {
  const text = stringifyJson(example);
  if (text.length <= INLINE_LENGTH_MAX) return shellQuote(text);
  const file = join(dataDir, 'example.json');
  try {
    mkdirSync(dirname(file), { recursive: true });
    writeFileSync(file, text);
    return shellQuote(`@${file}`);
  } catch {
    // A long line is better than none, on a read-only disk.
    return shellQuote(text);
  }
}

/** It is for the first model listed that has not failed. */
export function suggestFirstCall(url: string, { keys, redis }: Config, print: (text: string) => void) {
  let done = false;
  return ({ host, models }: Publication): void => {
    const stateOf = (name: string) => host.models[name]?.state ?? 'loading';
    const model = models.find(
      ({ name, facts }) => stateOf(name) === 'loading' || (facts && canServe(stateOf(name))),
    );
    if (done || !model?.facts || !canServe(stateOf(model.name))) return;
    done = true;

    const hasKeys = Object.keys(keys).length > 0;
    const hint = hasKeys ? ", with a key's secret in SLUICE_KEY" : '';
    const authorization = hasKeys ? ['-H "Authorization: Bearer $SLUICE_KEY"'] : [];
    const invite = (invitation: string, path: string, ...flags: string[]) =>
      print(`\n${invitation}${hint}:\n\n  ${['curl', url + path, ...authorization, ...flags].join(' ')}\n`);

    const { example } = model.facts;
    if (example === null) {
      invite(`${model.name} has no example input. See what it takes`, '/v1/models');
    } else {
      const body = `-d ${bodyArgument(example, redis.data_dir)}`;
      invite('Try it', `/predictions/${model.name}`, "-H 'Content-Type: application/json'", body);
    }
  };
}
