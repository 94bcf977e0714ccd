import { startInstance } from './instance.ts';

const keyOf = (server, setting) => JSON.stringify([server.id, setting]);

/** The servers of one model. Each starts once, and is paused between its turns. */
export class Pool {
  #instances = new Map();

  constructor(readonly plan) {}

  /** Starts the server unless it is running, and leaves it paused. */
  async add(server, setting, work) {
    const key = keyOf(server, setting);
    if (!this.#instances.has(key)) this.#instances.set(key, await this.#start(server, work, setting));
    const instance = this.#instances.get(key);
    instance.pause();
    return instance;
  }

  /** Gives `measure(instance)` the cores. */
  async use(server, setting, work, measure) {
    const instance = await this.add(server, setting, work);
    try {
      await instance.resume();
      return await measure(instance);
    } finally {
      instance.pause();
    }
  }

  /** A paused twin may hold something that the server needs, so a second try is made without them. */
  async #start(server, work, setting) {
    try {
      return await startInstance(this.plan, server, work, setting);
    } catch (error) {
      console.error(`${server.name} did not start, and gets a second try: ${error.message.split('\n')[0]}`);
      for (const other of server.settings(work.model)) await this.stop(server, other);
      return startInstance(this.plan, server, work, setting);
    }
  }

  async stop(server, setting) {
    await this.#instances.get(keyOf(server, setting))?.stop();
    this.#instances.delete(keyOf(server, setting));
  }

  async close() {
    for (const instance of this.#instances.values()) await instance.stop();
    this.#instances.clear();
  }
}
