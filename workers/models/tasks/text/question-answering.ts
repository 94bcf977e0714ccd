// The span of a context that answers a question, as transformers' question-answering pipeline scored it.

import { invalidInput, SetupError } from '../../../../src/core/errors.ts';
import { taskExamples } from '../../../../src/core/input/examples.ts';
import { readQuestionInput } from '../../../../src/core/input/text.ts';
import { encodeJson, type Json } from '../../../../src/core/json.ts';
import type { Tensors } from '../../../../src/core/tensor/tensor.ts';
import { floatsOf } from '../floats.ts';
import { softmax, toScore } from '../labels.ts';
import type { Task, TaskContext } from '../task.ts';
import { loadEncoder } from './encoder.ts';
import type { Token } from './offsets.ts';
import { spanTask, tokenReader, type Window, windowsOf } from './windows.ts';

/** What models for SQuAD were trained with. */
const WINDOW_TOKENS = 384;
const ANSWER_TOKENS = 15;
const OUTPUTS = ['start_logits', 'end_logits'];

interface Span {
  score: number;
  start: number;
  end: number;
}

/** Widened to whole words, as far as the window has them. */
function spanOf(tokens: Token[], first: number, last: number, score: number): Span {
  const start = tokens.find(({ word }) => word === tokens[first]?.word)?.start ?? 0;
  return { score, start, end: tokens.findLast(({ word }) => word === tokens[last]?.word)?.end ?? 0 };
}

/** A window's `count` likeliest spans, and its score for there being none, which is that of its first token. */
function readWindow(
  { tokens, encoding: { offset } }: Window,
  outputs: Tensors,
  count: number,
  tokensMax: number,
) {
  const [[noStart = 0, ...starts] = [], [noEnd = 0, ...ends] = []] = OUTPUTS.map((name) => {
    const logits = floatsOf(outputs[name]);
    return softmax([logits[0] ?? 0, ...logits.subarray(offset, offset + tokens.length)]);
  });
  const best: { first: number; last: number; score: number }[] = [];
  for (const [first, chance] of starts.entries()) {
    for (let last = first; last < Math.min(ends.length, first + tokensMax); last++) {
      const score = chance * (ends[last] ?? 0);
      if (score <= (best[count - 1]?.score ?? -1)) continue;
      best.splice(best.findLastIndex((span) => span.score >= score) + 1, 0, { first, last, score });
      best.length = Math.min(best.length, count);
    }
  }
  return {
    spans: best.map(({ first, last, score }) => spanOf(tokens, first, last, score)),
    none: noStart * noEnd,
  };
}

/** Spans of the same text, in any letter case, are one answer: the first, with the sum of their scores. */
function answersOf(spans: Span[], context: string) {
  const chars = [...context];
  const answers = new Map<string, Span & { answer: string }>();
  for (const span of spans) {
    const answer = chars.slice(span.start, span.end).join('');
    const known = answers.get(answer.toLowerCase());
    if (known) known.score += span.score;
    else answers.set(answer.toLowerCase(), { answer, ...span });
  }
  return [...answers.values()];
}

export async function questionAnsweringTask(context: TaskContext): Promise<Task> {
  if (!OUTPUTS.every((name) => context.engine.signature.outputs.some((output) => output.name === name))) {
    throw new SetupError(
      'This task needs the outputs "start_logits" and "end_logits". Use a model for question answering, or set `task`.',
    );
  }
  const encoder = await loadEncoder(context, 2);
  const { tokenizer, tokensMax } = encoder;
  const readTokens = tokenReader(encoder);
  const room =
    (context.model.settings.max_tokens ?? Math.min(tokensMax, WINDOW_TOKENS)) - tokenizer.overhead(2);
  const idsOf = (tokens: Token[]) => tokens.map(({ id }) => id);

  function prepare(input: Json) {
    const { question, context: text, options } = readQuestionInput(input);
    const { top_k: count = 1, max_answer_len: answerTokens = ANSWER_TOKENS } = options;
    const asked = idsOf(readTokens(question, 'input.question'));
    if (asked.length > room / 2) {
      throw invalidInput('input.question', `at most ${Math.floor(room / 2)} tokens`, String(asked.length));
    }
    const all = readTokens(text, 'input.context');
    if (all.length === 0)
      throw invalidInput('input.context', 'some text', 'only characters that the tokenizer drops');
    const windows = windowsOf(all, room - asked.length).map((tokens) => ({
      tokens,
      encoding: tokenizer.frame(asked, idsOf(tokens)),
    }));

    return encoder.prepare(
      windows,
      ({ encoding }) => encoding,
      (outputs) => {
        // More than were asked for, since several may widen to the same words.
        const read = windows.map((window, at) =>
          readWindow(window, outputs[at] ?? {}, 2 * count + 10, answerTokens),
        );
        const answers = answersOf(
          read.flatMap(({ spans }) => spans),
          text,
        );
        if (options.handle_impossible_answer) {
          answers.push({ answer: '', score: Math.min(...read.map(({ none }) => none)), start: 0, end: 0 });
        }
        const best = answers
          .sort((a, b) => b.score - a.score)
          .slice(0, count)
          .map((answer) => ({ ...answer, score: toScore(answer.score) }));
        return encodeJson(count === 1 ? best[0] : best);
      },
    );
  }

  return spanTask(context, encoder, {
    name: 'question-answering',
    example: taskExamples['question-answering'],
    prepare,
  });
}
