// SmolLM2 under the real llama.cpp server, through OpenAI's own clients.
import { beforeAll, expect, test } from 'vitest';
import { run } from '../support/hub.ts';
import { smolLmGguf, withLlamaServer } from '../support/llama.ts';
import { range } from '../support/loops.ts';
import { pythonWith } from '../support/python.ts';
import { startSluice } from '../support/sluice.ts';
import { all, openAiOf, said, textOf } from './support.ts';

const question = {
  model: 'chat',
  messages: said('What is the capital of France?'),
  max_tokens: 12,
  temperature: 0,
  // A cached prompt is computed in other batches, which can change a close choice.
  cache_prompt: false,
};
let sluice;
let openai;

beforeAll(async () => {
  const [env, source] = await Promise.all([withLlamaServer(), smolLmGguf()]);
  const command = ['llama-server', '-m', source, '--port', '{port}'];
  const models = { chat: { source }, other: { command, ready: '/health', concurrency: 4 } };
  const slices = { count: 1, cores_each: 1, max_models: 1 };
  sluice = await startSluice('serve', { config: { slices, models, server: { max_wait: '3m' } }, env });
  openai = openAiOf(sluice);
}, 900_000);

test('the Node client streams a chat and a completion, and gets the same unstreamed', async () => {
  const options = { stream: true, stream_options: { include_usage: true } };
  const chunks = await all(openai.chat.completions.create({ ...question, ...options }));
  expect(textOf(chunks)).toMatch(/Paris/);
  expect(chunks.length).toBeGreaterThan(5);
  const whole = await openai.chat.completions.create(question);
  expect(whole).toMatchObject({ model: 'chat', choices: [{ message: { content: textOf(chunks) } }] });
  expect(chunks.at(-1).usage.total_tokens).toBe(whole.usage.total_tokens);

  const counting = { model: 'chat', prompt: 'one, two, three,', max_tokens: 4, temperature: 0 };
  expect(textOf(await all(openai.completions.create({ ...counting, stream: true })))).toBe(' four, five,');
  expect((await openai.completions.create(counting)).usage).toMatchObject({ completion_tokens: 4 });
});

test('the Python client streams', async () => {
  const script = `
import json, sys, openai
client = openai.OpenAI(base_url=sys.argv[1], api_key="none", max_retries=0)
question = json.loads(sys.argv[2])
extra = {"cache_prompt": question.pop("cache_prompt")}
chunks = list(client.chat.completions.create(**question, extra_body=extra, stream=True, stream_options={"include_usage": True}))
text = "".join(chunk.choices[0].delta.content or "" for chunk in chunks[:-1])
assert "Paris" in text and len(chunks) > 5 and chunks[-1].usage.completion_tokens > 5, chunks
text = "".join(chunk.choices[0].text for chunk in client.completions.create(model="chat", prompt="one, two, three,", max_tokens=2, temperature=0, stream=True))
assert text == " four,", text
`;
  await run(await pythonWith('openai==3.76.1'), '-c', script, `${sluice.url}/v1`, JSON.stringify(question));
}, 900_000);

test('a prompt beyond the context is refused in the server’s words', async () => {
  const long = { ...question, messages: said('word '.repeat(9000)) };
  await expect(openai.chat.completions.create(long)).rejects.toMatchObject({
    status: 400,
    message: expect.stringMatching(/context size/),
  });
});

test('two servers take turns on one slice, by backlog, and no call fails', async () => {
  const loads = async () => (await sluice.get('/v1/status')).body.models.reduce((sum, m) => sum + m.loads, 0);
  const before = await loads();
  let most = 0;
  const replies = await Promise.all(
    range(32).map(async (n) => {
      const call = { ...question, cache_prompt: true, model: n % 2 ? 'other' : 'chat' };
      const chunks = await all(openai.chat.completions.create({ ...call, stream: true }));
      most = Math.max(most, sluice.pidsOf('llama-server').length);
      return [chunks[0].model === call.model, /Paris/.test(textOf(chunks))];
    }),
  );
  expect(replies).toEqual(range(32).map(() => [true, true]));
  expect(most).toBe(1);
  // In order of arrival, there would be one for each call.
  await expect.poll(loads).toBeGreaterThan(before);
  expect((await loads()) - before).toBeLessThanOrEqual(6);
}, 240_000);
