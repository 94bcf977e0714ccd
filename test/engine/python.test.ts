import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { decodeText, encodeText } from '../../src/core/bytes.ts';
import { RunFailed } from '../../workers/engine/engine.ts';
import { pythonJsonTask } from '../../workers/models/tasks/python-json.ts';
import { folderWith, isAlive, signal, until } from '../support/processes.ts';
import { engineOf, failedLoad, runJson } from './support.ts';

const ECHO = 'def predict(inputs):\n    return inputs\n';
const messagesOf = (engine) => engine.logged.map(({ message }) => message);

test('load gets the options, and predict gets what load returned', async () => {
  const source = `
import os
from beside import WORD
EXAMPLES = [2**63 + 1, {"a": 1}]
def load(options):
    return options
def predict(model, inputs):
    return [[model, WORD, os.environ["OMP_NUM_THREADS"], item] for item in inputs]
`;
  const engine = await engineOf(source, {
    files: { 'beside.py': 'WORD = "near"' },
    settings: { options: { seed: 2n ** 62n + 1n }, example: 'first' },
    slice: { threads: 3 },
  });
  expect(engine).toMatchObject({ takesJson: true, examples: [2n ** 63n + 1n, { a: 1 }] });
  expect(await runJson(engine, '1', '"two"')).toEqual([
    '[{"seed":4611686018427387905},"near","3",1]',
    '[{"seed":4611686018427387905},"near","3","two"]',
  ]);
});

test('64-bit integers, non-finite floats and any text survive', async () => {
  const engine = await engineOf(`
def predict(inputs):
    return [{"got": item, "float": (float(item),)} if item in ("NaN", "-Infinity") else item for item in inputs]
`);
  const exact = ['9007199254740993', '-9223372036854775808', '-0.0', 'null', `"${'x'.repeat(300_000)}"`];
  expect(await runJson(engine, ...exact)).toEqual(exact);
  expect(await runJson(engine, '"NaN"', '"-Infinity"')).toEqual([
    '{"got":"NaN","float":["NaN"]}',
    '{"got":"-Infinity","float":["-Infinity"]}',
  ]);
  const texts = ['né 猫 🦊', 'nul\0', 'half \ud83d'];
  const replies = await runJson(engine, ...texts.map((text) => JSON.stringify(text)));
  expect(replies.map((reply) => JSON.parse(reply))).toEqual(texts);
});

test('the task passes JSON as values, text as str, and anything else as bytes', async () => {
  const engine = await engineOf('def predict(inputs):\n    return [repr(item) for item in inputs]');
  const task = pythonJsonTask({ model: { settings: {} }, engine });
  async function answer(format, payload) {
    const { pieces, finish } = await task.prepare({ format, payload });
    return JSON.parse(decodeText((await finish([await engine.run(pieces[0])])).output));
  }
  expect(await answer('json', encodeText('[1]'))).toBe('[1]');
  expect(await answer('raw', encodeText('[1]'))).toBe("'[1]'");
  expect(await answer('raw', new Uint8Array())).toBe("''");
  expect(await answer('raw', Uint8Array.of(0xff, 0))).toBe("b'\\xff\\x00'");
  await expect(answer('tensors', new Uint8Array())).rejects.toMatchObject({ code: 'invalid_input' });
  expect(await task.probes()).toEqual([]);

  const withExample = pythonJsonTask({ model: { settings: { example: [7] } }, engine: { examples: [8] } });
  expect(withExample.example).toEqual([7]);
  expect(await withExample.probes()).toHaveLength(2);
});

test('prints and tracebacks go to the log, and the caller gets one line without folders', async () => {
  const engine = await engineOf(`
import ctypes, os
def predict(inputs):
    print("from Python")
    os.write(1, b"from a descriptor\\n")
    ctypes.CDLL(None).printf(b"from C\\n")
    if inputs == ["short"]: return []
    if inputs == ["odd"]: return [object()]
    if inputs == ["missing"]: open(os.path.dirname(__file__) + "/table.csv")
    return inputs
`);
  const error = await runJson(engine, '"missing"').catch((thrown) => thrown);
  expect(error).toBeInstanceOf(RunFailed);
  expect(error.message).toBe("FileNotFoundError: [Errno 2] No such file or directory: 'table.csv'");
  await expect(runJson(engine, '"short"')).rejects.toThrow('predict() gave 0 results for 1 inputs');
  await expect(runJson(engine, '"odd"')).rejects.toThrow(/not JSON serializable/);
  expect(await runJson(engine, '1')).toEqual(['1']);

  await engine.stop();
  const start = ['from Python', 'from a descriptor', 'from C', 'Traceback (most recent call last):'];
  expect(messagesOf(engine).slice(0, 4)).toEqual(start);
  expect(messagesOf(engine)[4]).toContain(`${engine.folder}/model.py", line 9`);
});

test('it outlasts a signal to everyone, runs its exit hooks, and leaves no process behind', async () => {
  const engine = await engineOf(`
import atexit, subprocess
helper = subprocess.Popen(["sleep", "600"])
atexit.register(print, "goodbye")
def predict(inputs):
    return [helper.pid]
`);
  signal(engine.pid, 'SIGTERM');
  const [helper] = await runJson(engine, '0');
  expect(isAlive(helper)).toBe(true);
  await engine.stop();
  expect(engine.logged).toMatchObject([{ message: 'goodbye' }, { exitCode: 0 }]);
  await until(() => !isAlive(helper));
});

test('aborting ends a load in progress', async () => {
  const mark = join(folderWith(), 'pid');
  const controller = new AbortController();
  const source = `import os, time\nopen(${JSON.stringify(mark)}, "w").write(str(os.getpid()))\ntime.sleep(600)`;
  const failure = failedLoad(source, { signal: controller.signal });
  const pid = await until(() => existsSync(mark) && readFileSync(mark, 'utf8'));
  controller.abort();
  expect(await failure).toMatchObject({
    certain: false,
    report: { cause: expect.stringMatching(/stopped/) },
  });
  expect(isAlive(pid)).toBe(false);
});

describe('each failed load has its own report', () => {
  const limited = { slice: { memoryEnforced: true, memoryBytes: 100 * 2 ** 20 } };
  test.each([
    ['an import error', 'import torhc', {}, /No module named 'torhc'.*interpreter/, true],
    ['a syntax error', 'def predict(:', {}, /SyntaxError.*model\.py, line 1/, true],
    ['no predict', 'def load(): pass', {}, /must define predict/, true],
    ['bad tensors', `INPUTS = {"x": ("float", [1])}\n${ECHO}`, {}, /INPUTS has the type 'float'/, true],
    ['no interpreter', ECHO, { settings: { python: '/no/python9' } }, /"python9".*subject\.python/, true],
    ['a segfault', 'import ctypes\nctypes.string_at(0)', {}, /segmentation fault.*while loading/, false],
    ['an exit', 'raise SystemExit(3)', {}, /exited with code 3 while loading/, false],
    ['a failed allocation', 'bytearray(2**60)', {}, /ran out of memory/, false],
    ['our memory limit', `held = b"x" * 2**28\n${ECHO}`, limited, /memory while loading.*of 100 MiB/, true],
    ['a hang', 'while True: pass', { settings: { load_timeout: '300ms' } }, /load_timeout of 300 ms/, false],
  ])('%s', async (_name, source, options, message, certain) => {
    expect(await failedLoad(source, options)).toMatchObject({
      message: expect.stringMatching(message),
      certain,
    });
  });
});

describe('a death in a run', () => {
  const source = `
import ctypes, time
def stuck():
    time.sleep(600)
def predict(inputs):
    if inputs == ["crash"]: ctypes.string_at(0)
    held = b"x" * 2**28 if inputs == ["grow"] else None
    stuck()
`;
  const deathOf = async (input, options) =>
    (await runJson(await engineOf(source, options), `"${input}"`).catch((error) => error)).report;

  test('a segfault shows the line that caused it', async () => {
    const report = await deathOf('crash');
    expect(report).toMatchObject({ phase: 'running', signal: 'SIGSEGV' });
    expect(report.stderr.join('\n')).toMatch(/line 6 in predict/);
  });

  test('a hang shows where it was stuck', async () => {
    const report = await deathOf('hang', { settings: { run_timeout: '500ms' } });
    expect(report.cause).toMatch(/timed out while running/);
    expect(report.stderr.join('\n')).toMatch(/line 4 in stuck/);
  });

  test('too much memory gives the peak against the limit', async () => {
    const memoryBytes = 100 * 2 ** 20;
    const report = await deathOf('grow', { slice: { memoryEnforced: true, memoryBytes } });
    expect(report).toMatchObject({ phase: 'running', memoryLimitBytes: memoryBytes });
    expect(report.peakMemoryBytes).toBeGreaterThan(memoryBytes);
  });
});

test("a class pickled from a training script's __main__ is found in the model's file", async () => {
  // Channel is also a name of the engine's own.
  const pickled = String.raw`b"c__main__\nChannel\n)R."`;
  const source = `import pickle\nCLASS\ndef load():\n    return pickle.loads(${pickled})
def predict(model, inputs):\n    return [model.gain * item for item in inputs]\n`;
  const engine = await engineOf(source.replace('CLASS', 'class Channel:\n    gain = 3'));
  expect(await runJson(engine, '2')).toEqual(['6']);
  await expect(engineOf(source.replace('CLASS', ''))).rejects.toThrow(
    /Define or import it in the model's file/,
  );
});
