// Servers as engines, with a mock that can be told to misbehave.
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { beforeAll, describe, expect, test } from 'vitest';
import { range } from '../support/loops.ts';
import { folderWith, isAlive, signal, until } from '../support/processes.ts';
import { startSluice } from '../support/sluice.ts';
import { all, files, mock, openAiOf, said, textOf } from './support.ts';

const secretOf = (name) => `${name}-0123456789abcdef0123456789`;
const newPath = () => join(folderWith(), 'flag');
const PYTHON_CHAT = `
def stream(model, input):
    for word in input["messages"][0]["content"].split():
        yield {"object": "chat.completion.chunk", "choices": [{"index": 0, "delta": {"content": word}}]}
    yield {"usage": {"prompt_tokens": 1, "completion_tokens": 2}}
`;

describe('on one slice', () => {
  let sluice;
  let admin;
  let openai;
  const chat = (model, content, more) =>
    openai.chat.completions.create({ model, messages: said(content), ...more });
  const deathOf = (name) =>
    until(async () => (await admin.get('/v1/status')).body.deaths.find(({ model }) => model === name));

  beforeAll(async () => {
    const keys = {
      admin: { secret: secretOf('admin'), admin: true },
      team: { secret: secretOf('team'), limits: ['40 tokens/d'] },
      unlucky: { secret: secretOf('unlucky'), limits: ['1000 tokens/d'] },
    };
    const models = {
      chat: mock({ concurrency: 3, options: { temperature: 0.5, top_p: 0.9 } }),
      echo: mock({ endpoint: '/echo' }),
      reverse: mock({ endpoint: '/reverse' }),
      crashing: mock(),
      hanging: mock({ run_timeout: '1s' }),
      wrapped: { command: ['sh', '-c', 'python3 server.py {port} & exec sleep 600'] },
      sick: mock(),
      python: { source: 'chat.py' },
    };
    const config = { slices: { count: 1, cores_each: 1, devices: ['3'], max_models: 8 }, keys, models };
    sluice = await startSluice('serve', { config, files: { ...files, 'chat.py': PYTHON_CHAT } });
    admin = sluice.as(secretOf('admin'));
    openai = openAiOf(sluice, secretOf('admin'));
  });

  test('it runs on the slice’s cores and devices, and is sent the call with its defaults', async () => {
    const reply = await chat('chat', 'a b', { top_p: 1, seed: 4 });
    expect(reply).toMatchObject({ model: 'chat', choices: [{ message: { content: 'ab' } }] });
    expect(reply.request).toEqual({ messages: said('a b'), temperature: 0.5, top_p: 1, seed: 4 });
    expect(reply.about.cores).toHaveLength(1);
    expect(reply.about.env).toEqual({ CUDA_VISIBLE_DEVICES: '3', OMP_NUM_THREADS: '1' });
    const { choices } = await openai.completions.create({ model: 'chat', prompt: 'c d' });
    expect(choices[0].text).toBe('cd');
  });

  test('chunks arrive before the server has finished, with usage only if it is asked for', async () => {
    const gate = newPath();
    const chunks = [];
    for await (const chunk of await chat('chat', `a await:${gate}`, { stream: true })) {
      chunks.push(chunk);
      writeFileSync(gate, '');
    }
    expect(chunks.map(({ choices }) => choices[0].finish_reason)).toEqual([null, null, 'stop']);
    const counted = await all(chat('chat', 'a b', { stream: true, stream_options: { include_usage: true } }));
    expect(counted.at(-1)).toMatchObject({ choices: [], usage: { completion_tokens: 2 } });
    const raw = await admin.post('/v1/completions', { model: 'chat', prompt: 'a', stream: true });
    expect(raw.text).toMatch(/\n\ndata: \[DONE\]\n\n$/);
  });

  test('a Python generator of OpenAI’s chunks serves the same routes', async () => {
    expect((await chat('python', 'a b')).choices[0].message).toEqual({ role: 'assistant', content: 'ab' });
    expect(textOf(await all(chat('python', 'a b', { stream: true })))).toBe('ab');
  });

  test('it is sent `concurrency` calls at a time, and callers who hang up free their places', async () => {
    const held = await Promise.all(
      range(3).map(() => chat('chat', `a await:${newPath()}`, { stream: true })),
    );
    const waiting = Promise.all(range(20).map((n) => chat('chat', `w${n}`)));
    await until(
      async () =>
        (await admin.get('/v1/status')).body.models.find(({ name }) => name === 'chat').queued >= 20,
    );
    for (const stream of held) stream.controller.abort();
    const replies = await waiting;
    expect(replies.map(({ choices }) => choices[0].message.content)).toEqual(range(20).map((n) => `w${n}`));
    await until(async () => (await chat('chat', 'a')).about.running === 1);
  });

  test('real tokens count in usage and against a key’s limits, asked for or not', async () => {
    const team = openAiOf(sluice, secretOf('team'));
    const ask = (more) =>
      team.chat.completions.create({ model: 'chat', messages: said('a b c'), max_tokens: 9, ...more });
    await expect(ask({ max_tokens: 99 })).rejects.toMatchObject({ code: 'cost_exceeds_limit' });
    await ask();
    const long = await sluice.as(secretOf('team')).create('chat', { prompt: 'a '.repeat(100) });
    expect(long.body.code).toBe('cost_exceeds_limit');
    await all(ask({ stream: true }));
    await sluice.as(secretOf('team')).predict('chat', { messages: said('a b c') });
    await expect(ask()).rejects.toMatchObject({ status: 429 });
    const { body } = await sluice.as(secretOf('team')).get('/v1/usage');
    expect(JSON.stringify(body)).toMatch(/"input_tokens":21,"output_tokens":9/);
  });

  test('a stream that fails is charged for the chunks that it gave', async () => {
    const request = { model: 'chat', messages: said('a b fail'), stream: true };
    const stream = openAiOf(sluice, secretOf('unlucky')).chat.completions.create(request);
    await expect(all(stream)).rejects.toThrow(/The cache is full/);
    const { body } = await sluice.as(secretOf('unlucky')).get('/v1/usage');
    expect(body.results[0].estimated_tokens).toBeGreaterThanOrEqual(2);
  });

  test('a refusal or a broken reply is never a success', async () => {
    for (const stream of [false, true]) {
      await expect(chat('chat', '400', { stream })).rejects.toMatchObject({
        status: 400,
        message: expect.stringMatching(/It will not/),
      });
      await expect(chat('chat', '401', { stream })).rejects.toMatchObject({ status: 502 });
      await expect(all(chat('chat', 'a cut', { stream }))).rejects.toThrow(/broke off its reply/);
    }
    await expect(all(chat('chat', 'a fail', { stream: true }))).rejects.toThrow(/The cache is full/);
    await expect(chat('chat', 'a', { messages: [] })).rejects.toMatchObject({
      status: 400,
      param: 'messages',
    });
    await expect(chat('echo', 'a')).rejects.toThrow(/with "choices"/);
    await expect(chat('nobody', 'a')).rejects.toMatchObject({ status: 404 });
    expect((await admin.predict('chat', { text: 'a' })).body.detail).toMatch(/models\.chat\.endpoint/);
  });

  test('with `endpoint`, any server takes JSON or bytes, as a prediction too', async () => {
    const { body } = await admin.create('echo', { x: [1] });
    expect((await admin.finished(body.id)).output).toEqual({ got: { x: [1] } });
    const reversed = await admin.predict('reverse', Uint8Array.of(255, 0, 1), {
      'content-type': 'application/octet-stream',
    });
    expect(reversed.body).toBe('data:application/octet-stream;base64,AQD/');
  });

  test('a crash runs an unanswered call again, ends a stream with the cause, and leaves no child', async () => {
    const { about } = await chat('crashing', 'a');
    const again = await chat('crashing', `die-once:${newPath()}`);
    expect(again.about.pid).not.toBe(about.pid);
    expect(await deathOf('crashing')).toMatchObject({ signal: 'SIGABRT', phase: 'running' });

    const stream = await chat('crashing', `a await:${newPath()}`, { stream: true });
    signal(again.about.pid, 'SIGKILL');
    await expect(all(stream)).rejects.toThrow(/in mid-stream.*killed from outside/);
    await until(() => !isAlive(about.helper) && !isAlive(again.about.helper));
  });

  test('a server that hangs, dies behind a wrapper or fails its health check is replaced', async () => {
    const sick = await chat('sick', 'sicken');
    const wrapped = await chat('wrapped', 'a');
    signal(wrapped.about.pid, 'SIGKILL');
    expect((await chat('wrapped', 'a')).about.pid).not.toBe(wrapped.about.pid);
    expect((await deathOf('wrapped')).cause).toMatch(/stopped serving.*ECONNREFUSED/);

    const gate = newPath();
    const slow = chat('hanging', `await:${gate}`);
    expect((await deathOf('hanging')).cause).toMatch(/run_timeout of 1 ?s/);
    writeFileSync(gate, '');
    await slow;

    expect((await deathOf('sick')).cause).toMatch(/GET \/health gave 503/);
    expect((await chat('sick', 'a')).about.pid).not.toBe(sick.about.pid);
  });
});

test.concurrent('a server that cannot start says why', async () => {
  const models = {
    missing: { command: ['no-such-server', '{port}'] },
    daemon: { command: ['sh', '-c', 'true {port}'] },
    unready: mock({ ready: '/ready', load_timeout: '3s' }),
    broken: { command: ['sh', '-c', 'echo no weights; exit 3 # {port}'] },
  };
  const sluice = await startSluice('serve', { config: { models }, files, ready: false });
  const refusal = (model) =>
    until(async () => {
      const { status, text } = await sluice.post('/v1/completions', { model, prompt: 'a' });
      return status === 503 && text.includes('model_unavailable') && text;
    });
  expect(await refusal('missing')).toMatch(/no-such-server.* was not found/);
  expect(await refusal('daemon')).toMatch(/stay in the foreground/);
  expect(await refusal('unready')).toMatch(/GET \/ready gave 404/);
  expect(await refusal('broken')).toMatch(/exited with code 3 while loading/);
  const { deaths } = (await sluice.get('/v1/status')).body;
  expect(deaths.find(({ model }) => model === 'broken').stderr).toEqual(['no weights']);
});

test.concurrent('no child of a server or a Python model outlives kill -9 of its engine, consumer or supervisor', async () => {
  const parent = `
import os, subprocess
helper = subprocess.Popen(["sleep", "600"])
def predict(inputs):
    return [{"about": {"pid": os.getpid(), "helper": helper.pid}} for _ in inputs]
`;
  const config = {
    slices: { count: 1, max_models: 2 },
    models: { chat: mock(), parent: { source: 'parent.py' } },
  };
  const sluice = await startSluice('serve', { config, files: { ...files, 'parent.py': parent } });
  const parentOf = (pid) => Number(/^PPid:\s*(\d+)/m.exec(readFileSync(`/proc/${pid}/status`, 'utf8'))[1]);
  const victims = [(engines) => engines, ([engine]) => [parentOf(engine)], () => [sluice.pid]];
  for (const choose of victims) {
    const replies = await Promise.all(
      ['chat', 'parent'].map((model) => sluice.predict(model, { prompt: 'a' })),
    );
    const abouts = replies.map(({ body }) => body.about);
    const pids = abouts.flatMap(({ pid, helper }) => [pid, helper]);
    expect(pids.filter(isAlive)).toHaveLength(4);
    for (const pid of choose(abouts.map((about) => about.pid))) signal(pid, 'SIGKILL');
    await until(() => !pids.some(isAlive), 'every child to end', 10_000);
  }
});
