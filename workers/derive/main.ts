// Runs one derivation for the supervisor, replies, and exits.
import { messageOf, SetupError } from '../../src/core/errors.ts';
import type { Log } from '../../src/core/log.ts';
import { type DeriveReply, type DeriveRequest, Refusal } from '../models/derive/derivation.ts';
import { derivations } from '../models/derive/derivations.ts';
import { ignoreGroupSignals } from '../process/signals.ts';

/** The supervisor logs each line under the model's name. */
const print: Log['info'] = (_, message) => console.error(message);
const log: Log = { debug() {}, info: print, warn: print, error: print };

async function derive({ derivation: name, ...job }: DeriveRequest): Promise<DeriveReply> {
  try {
    const derivation = derivations.get(name);
    if (!derivation) throw new Error('there is no such derivation');
    return { findings: await derivation.run({ ...job, log }) };
  } catch (error) {
    if (error instanceof Refusal) return { refusal: error.message };
    if (error instanceof SetupError) return { error: error.message };
    const cause = messageOf(error).trim().replace(/\.$/, '');
    return {
      error: `Its ${name} graph could not be made: ${cause}. Check the model's files, and the free space in the data folder.`,
    };
  }
}

ignoreGroupSignals();
process.once('message', async (request: DeriveRequest) => {
  process.send?.(await derive(request), undefined, undefined, () => process.exit(0));
});
