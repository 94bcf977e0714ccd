import fc from 'fast-check';
import { expect, test } from 'vitest';
import { encodeText } from '../../src/core/bytes.ts';
import { asChunk, completionOf } from '../../src/gateway/protocols/openai/chunks.ts';
import { OpenAiExchange } from '../../workers/models/tasks/server/openai.ts';
import { replyReader } from '../../workers/models/tasks/server/reply.ts';

const chunkOf = (choice) => ({ id: 'c', object: 'chat.completion.chunk', choices: [choice], usage: null });

test('the chunks of interleaved choices join into each one’s text', () => {
  const pieces = fc.array(fc.record({ index: fc.nat(2), content: fc.string() }), { minLength: 1 });
  const joins = fc.property(pieces, (parts) => {
    const chunks = parts.map(({ index, content }) =>
      chunkOf({ index, delta: { role: 'assistant', content } }),
    );
    const expected = [0, 1, 2]
      .map((index) => ({ index, own: parts.filter((part) => part.index === index) }))
      .filter(({ own }) => own.length > 0)
      .map(({ index, own }) => ({
        index,
        message: { role: 'assistant', content: own.map(({ content }) => content).join('') },
      }));
    expect(completionOf([...chunks, { choices: [], usage: { total_tokens: 3 } }])).toEqual({
      id: 'c',
      object: 'chat.completion',
      choices: expected,
      usage: { total_tokens: 3 },
    });
  });
  fc.assert(joins, { seed: 1 });
});

test('a tool call is put together, and a whole completion is one chunk', () => {
  const calling = (call, finish_reason = null) =>
    chunkOf({ index: 0, delta: { tool_calls: [{ index: 0, ...call }] }, finish_reason });
  const whole = completionOf([
    calling({ id: 'a', function: { name: 'add', arguments: '{"x"' } }),
    calling({ function: { arguments: ':1}' } }, 'tool_calls'),
    calling({}),
  ]);
  const tool_calls = [{ index: 0, id: 'a', function: { name: 'add', arguments: '{"x":1}' } }];
  const message = { role: 'assistant', content: null, tool_calls };
  expect(whole.choices).toEqual([{ index: 0, finish_reason: 'tool_calls', message }]);
  expect(asChunk(whole)).toEqual(chunkOf({ index: 0, finish_reason: 'tool_calls', delta: message }));
});

test.each([[[]], [['a', 'b']], [{ text: 'a' }], [null]])('%j is not passed off as a completion', (output) => {
  expect(() => completionOf(output)).toThrow(/with "choices"/);
});

test('a server’s events are the same wherever their bytes are cut', () => {
  const texts = fc.array(fc.string({ unit: 'grapheme' }));
  const reads = fc.property(texts, fc.integer({ min: 1, max: 9 }), (words, step) => {
    const bytes = encodeText(words.map((word) => `data: ${JSON.stringify({ word })}\r\n\r\n:\n\n`).join(''));
    const heard = [];
    const reader = replyReader(200, 'Text/Event-Stream; charset=utf-8', {
      onChunk: ({ word }) => heard.push(word),
    });
    for (let at = 0; at < bytes.length; at += step) reader.write(bytes.subarray(at, at + step));
    reader.end();
    expect(heard).toEqual(words);
  });
  fc.assert(reads, { seed: 1 });
});

test('tokens that a server leaves uncounted are estimated', () => {
  function charged(count, usage) {
    const prompt = Array(count).fill('a'.repeat(40));
    const exchange = new OpenAiExchange({ prompt }, { name: 'chat', settings: {} });
    exchange.hear({ choices: prompt.map((_, index) => ({ index, text: 'b'.repeat(20) })), usage });
    return exchange.tokens;
  }
  const usage = { prompt_tokens: 8, completion_tokens: 4 };
  expect(charged(1, usage)).toEqual({ tokens: 8, outputTokens: 4 });
  expect(charged(1)).toEqual({ tokens: 10, outputTokens: 5 });
  expect(charged(3, usage)).toEqual({ tokens: 30, outputTokens: 15 });
});
