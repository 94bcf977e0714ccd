import type { Result } from 'hono/router';
import { TrieRouter } from 'hono/router/trie-router';

/** Far more than the models and upstreams of one service. Past it, paths are remembered afresh. */
const REMEMBERED = { pathsMax: 1024, lengthMax: 200 };

/** Our routes overlap too much for Hono's quicker router, but most calls are posted to the same few paths. */
export class CachingRouter<T> extends TrieRouter<T> {
  readonly #matches = new Map<string, Result<T>>();

  override match(method: string, path: string): Result<T> {
    if (method !== 'POST' || path.length > REMEMBERED.lengthMax) return super.match(method, path);
    let result = this.#matches.get(path);
    if (!result) {
      if (this.#matches.size === REMEMBERED.pathsMax) this.#matches.clear();
      result = super.match(method, path);
      this.#matches.set(path, result);
    }
    return result;
  }
}
