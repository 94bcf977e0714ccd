import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { folderWith } from '../support/processes.ts';

/** Yields its input's `steps`, but for those that are orders. It notes each run's start and end in `log`. */
export const scripted = `
import os, time

def stream(model, input):
    def note(line):
        with open(input.get("log", os.devnull), "a") as log:
            print(line, file=log)

    note(os.getpid())
    try:
        for step in input["steps"]:
            order = step if isinstance(step, dict) else {}
            if "await" in order:
                while not os.path.exists(order["await"]):
                    time.sleep(0.005)
            elif "raise" in order:
                raise ValueError(order["raise"])
            elif "count" in order:
                for number in range(order["count"]):
                    yield str(number).ljust(order.get("width", 0))
                    time.sleep(order.get("pause", 0))
            else:
                yield step
    finally:
        note("closed")
`;

export const ENDLESS = { count: 1e9, pause: 0.01 };
export const EVENTS = { accept: 'text/event-stream' };
export const counted = (count) => Array.from({ length: count }, (_, number) => String(number));

/** For one job: a step that holds it until `open`, and its log. */
export function controls() {
  const folder = folderWith();
  const [gate, log] = [join(folder, 'gate'), join(folder, 'log')];
  const lines = () => (existsSync(log) ? readFileSync(log, 'utf8').trim().split('\n') : []);
  return {
    log,
    gate: { await: gate },
    open: () => writeFileSync(gate, ''),
    pids: () => lines().map(Number).filter(Boolean),
    isClosed: () => lines().includes('closed'),
  };
}

/** Reads server-sent events as the HTML standard has a browser do. `body` makes it a POST. */
export async function listen(url, headers = {}, body = undefined) {
  const hangUp = new AbortController();
  const response = await fetch(url, {
    headers: { ...EVENTS, ...headers },
    signal: hangUp.signal,
    ...(body && { method: 'POST', body: JSON.stringify(body) }),
  });
  async function* parse() {
    let rest = '';
    for await (const text of response.body.pipeThrough(new TextDecoderStream())) {
      const blocks = (rest + text).split('\n\n');
      rest = blocks.pop();
      for (const block of blocks) {
        const field = (name) => [...block.matchAll(new RegExp(`^${name}: ?(.*)$`, 'gm'))].map(([, v]) => v);
        if (field('data').length > 0)
          yield { event: field('event')[0], id: field('id')[0], data: field('data').join('\n') };
      }
    }
  }
  const events = parse();
  async function take(count = Infinity) {
    const taken = [];
    while (taken.length < count) {
      const { done, value } = await events.next();
      if (done) break;
      taken.push(value);
    }
    return taken;
  }
  return { response, events, take, hangUp: () => hangUp.abort() };
}

export const outputsOf = (events) => events.filter(({ event }) => event === 'output').map(({ data }) => data);
export const errorIn = (events) => JSON.parse(events.find(({ event }) => event === 'error').data);
