import fc from 'fast-check';
import { expect, test } from 'vitest';
import { readGenerationInput } from '../../src/core/input/chat.ts';
import { StopStrings } from '../../workers/models/tasks/text/stop-strings.ts';

test('a text ends before its first stop, however it is divided', () => {
  const word = (minLength) => fc.string({ unit: fc.constantFrom('a', 'b', 'c'), minLength, maxLength: 4 });
  const property = fc.property(fc.array(word(0)), fc.array(word(1), { maxLength: 3 }), (pieces, stops) => {
    const text = pieces.join('');
    let expected = text;
    for (let end = text.length; end > 0; end--) {
      const lengths = stops.filter((stop) => text.slice(0, end).endsWith(stop)).map(({ length }) => length);
      if (lengths.length > 0) expected = text.slice(0, end - Math.max(...lengths));
    }
    const finder = new StopStrings(stops);
    expect(pieces.map((piece) => finder.push(piece)).join('') + finder.held).toBe(expected);
  });
  fc.assert(property, { seed: 1, numRuns: 500 });
});

const messages = [{ role: 'developer', content: [{ type: 'text', text: 'Hi' }] }];

test("OpenAI's body is read with the options that its clients add", () => {
  const body = { model: 'm', messages, stream: true, n: 1, max_tokens: 5, seed: null, temperature: 0 };
  expect(readGenerationInput(body)).toMatchObject({
    prompts: [[{ role: 'system', content: 'Hi' }]],
    sampling: { max_new_tokens: 5, temperature: 0 },
  });
});

test.each([
  [{ messages, n: 2 }, 'n: expected 1'],
  [{ messages, tools: [{}] }, 'tools: expected []'],
  [{ messages, temprature: 1 }, 'temperature'],
  [{ messages, stop: [''] }, 'stop'],
  [{ messages: [{ role: 'user', content: [{ type: 'image_url' }] }] }, 'messages[0].content'],
  [{ messages: [] }, 'messages: expected a list'],
  [{ prompt: [[1, 2]] }, 'prompt[0]'],
])('%j is refused', (body, cause) => expect(() => readGenerationInput(body)).toThrow(cause));
