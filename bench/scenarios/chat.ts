// What the queue costs a chat: one llama.cpp server on a slice, called through Sluice and at its own port.
import { smolLmGguf, withLlamaServer } from '../../test/support/llama.ts';
import { inParallel, range } from '../../test/support/loops.ts';
import { commandOf } from '../../test/support/processes.ts';
import { startSluice } from '../../test/support/sluice.ts';
import { report } from '../report.ts';

const CALLERS = 4;
const ROUNDS = 4;
const TOKENS = 48;
const BURST = { calls: 200, tokens: 8 };

/** Resolves with the tokens of a whole stream, or else 0. */
async function chat(url, n, tokens) {
  const response = await fetch(`${url}/v1/chat/completions`, {
    method: 'POST',
    headers: { 'content-type': 'application/json' },
    body: JSON.stringify({
      model: 'chat',
      messages: [{ role: 'user', content: `Tell me about the number ${n}.` }],
      max_tokens: tokens,
      ignore_eos: true,
      temperature: 0,
      stream: true,
      stream_options: { include_usage: true },
    }),
  });
  const events = await response.text();
  return events.endsWith('data: [DONE]\n\n') ? Number(/"completion_tokens":(\d+)/.exec(events)[1]) : 0;
}

export default async function run() {
  const [env, source] = await Promise.all([withLlamaServer(), smolLmGguf()]);
  const sluice = await startSluice('serve', {
    config: { server: { max_wait: '5m' }, slices: { count: 1 }, models: { chat: { source } } },
    env,
  });
  await chat(sluice.url, 0, 1);
  const [, port] = /--port (\d+)/.exec(commandOf(sluice.pidsOf('llama-server')[0]));
  const sides = [sluice.url, `http://127.0.0.1:${port}`].map((url) => ({ url, tokens: 0, seconds: 0 }));

  // Every call has a number of its own, so that neither side finds its prompt in the server's cache.
  let number = 100;
  const round = (url) => inParallel(2 * CALLERS, CALLERS, () => chat(url, number++, TOKENS));
  for (const { url } of sides) await round(url);
  for (const turn of range(ROUNDS)) {
    for (const side of turn % 2 ? sides.toReversed() : sides) {
      const startedAt = performance.now();
      for (const tokens of await round(side.url)) side.tokens += tokens;
      side.seconds += (performance.now() - startedAt) / 1000;
    }
  }
  const [through, direct] = sides.map(({ tokens, seconds }) => tokens / seconds);

  const startedAt = performance.now();
  const burst = await Promise.all(range(BURST.calls).map((n) => chat(sluice.url, n, BURST.tokens)));
  const answered = burst.filter((tokens) => tokens === BURST.tokens).length;
  return report([
    ['Tokens a second, called directly', direct],
    ['Tokens a second, through Sluice', through],
    ['Through Sluice ÷ directly', through / direct, '0.9 or more', through / direct >= 0.9],
    ['Answered, of a burst of 200', answered, 'all', answered === BURST.calls],
    ['Seconds for the burst', (performance.now() - startedAt) / 1000],
  ]);
}
