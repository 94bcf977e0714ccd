import { once } from 'node:events';
import { runSluice } from '../support/sluice.ts';

/** Starts a short command. `ended` has its exit code and each of its streams. */
export async function command(args, { stdin, ...options } = {}) {
  const process = await runSluice(args, { stdio: 'pipe', ...options });
  const streams = { stdout: '', stderr: '' };
  for (const name of Object.keys(streams)) {
    process.child[name].on('data', (chunk) => {
      streams[name] += chunk;
    });
  }
  if (stdin !== undefined) process.child.stdin.end(stdin);
  const ended = once(process.child, 'close').then(([code, signal]) => ({ code: code ?? signal, ...streams }));
  return { ...process, ended };
}

export const ran = async (args, options) => (await command(args, options)).ended;

export const linesIn = (text) =>
  text
    .split('\n')
    .filter(Boolean)
    .map((line) => JSON.parse(line));

/**
 * A runtime of 16 devices that refuses a device which is already held. A row takes
 * `options.ms[devices in the slice]`, so the best split is whichever the options plant.
 */
export const plantedRuntime = `
import fcntl, os, pathlib, time

EXAMPLES = [{"n": 1}, {"n": 2}]
DEVICES = os.environ["SIMULATED_DEVICES"].split(",")
HELD = [open(pathlib.Path(__file__).parent / f"device-{device}", "w") for device in DEVICES]
for file in HELD:
    fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)


def load(options):
    if str(len(DEVICES)) not in options["ms"]:
        raise MemoryError("the model does not fit")
    return options["ms"][str(len(DEVICES))] / 1000


def predict(seconds, inputs):
    time.sleep(seconds * len(inputs))
    return inputs
`;
