// The settings of a running gateway, of which only the keys can change.
import { isDeepStrictEqual } from 'node:util';
import type { ReloadOutcome } from '../core/catalogue.ts';
import type { Config } from '../core/config/config.ts';
import { messageOf, SetupError } from '../core/errors.ts';
import type { Log } from '../core/log.ts';

export class ReloadableKeys {
  constructor(
    public config: Config,
    readonly reread: () => Config,
    readonly log: Log,
  ) {}

  /** Settings with a mistake in them change nothing. */
  readonly reload = (): ReloadOutcome => {
    try {
      this.#apply(this.reread().keys);
      return { status: 'succeeded' };
    } catch (error) {
      const refusal = `This gateway keeps the keys that it had. ${messageOf(error)}`;
      this.log.error({}, refusal);
      return { status: 'failed', error: refusal };
    }
  };

  #apply(keys: Config['keys']): void {
    const before = this.config.keys;
    if (isDeepStrictEqual(keys, before)) return;
    // A file that is read while it is being written may well be empty.
    if (Object.keys(keys).length === 0) {
      throw new SetupError('With no keys, every caller would be an admin. To remove the last one, restart.');
    }
    this.config = { ...this.config, keys };
    const added = Object.keys(keys).filter((name) => !Object.hasOwn(before, name));
    const removed = Object.keys(before).filter((name) => !Object.hasOwn(keys, name));
    this.log.info({ added, removed }, 'Reloaded the keys.');
  }
}
