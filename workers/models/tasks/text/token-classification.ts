// The entities in each text, with their places in it.

import { invalidInput, SetupError } from '../../../../src/core/errors.ts';
import { taskExamples } from '../../../../src/core/input/examples.ts';
import { readTaskFields } from '../../../../src/core/input/tasks.ts';
import { readTexts } from '../../../../src/core/input/text.ts';
import { encodeJson, type Json } from '../../../../src/core/json.ts';
import type { Tensor } from '../../../../src/core/tensor/tensor.ts';
import { floatsOf } from '../floats.ts';
import { readLabels, softmax, toScore } from '../labels.ts';
import type { Task, TaskContext } from '../task.ts';
import { loadEncoder } from './encoder.ts';
import { findEntities, mergeWindows, type ScoredToken } from './entities.ts';
import { spanTask, tokenReader, WINDOWS_MAX, type Window, windowsOf } from './windows.ts';

const name = 'token-classification';
function scoreTokens({ tokens, encoding }: Window, logits: Tensor | undefined): ScoredToken[] {
  const values = floatsOf(logits);
  const labels = logits?.shape[2] ?? 0;
  return tokens.map((token, index) => {
    const at = (encoding.offset + index) * labels;
    return { scores: softmax([...values.subarray(at, at + labels)]), ...token };
  });
}

export async function tokenClassificationTask(context: TaskContext): Promise<Task> {
  const { outputs } = context.engine.signature;
  const logits = outputs.length === 1 ? outputs[0] : outputs.find((output) => output.name === 'logits');
  if (!logits || (logits.shape && logits.shape.length !== 3)) {
    throw new SetupError(
      'This task needs the output "logits", of [batch, tokens, labels]. Use a model for token classification, or set `task`.',
    );
  }
  const output = logits.name;
  const encoder = await loadEncoder(context, 1);
  const { tokenizer, tokensMax } = encoder;
  const readTokens = tokenReader(encoder);
  const labels = await readLabels(context.model.folders);
  const labelOf = (id: number) => labels[id] ?? `LABEL_${id}`;

  function prepare(input: Json) {
    const fields = readTaskFields(name, input);
    const { aggregation_strategy: strategy = 'simple', ignore_labels: ignored = ['O'] } = fields;
    const { texts, single } = readTexts(fields.text);
    const windowsByText: Window[][] = [];

    function* encodings() {
      let count = 0;
      for (const [index, text] of texts.entries()) {
        const all = readTokens(text, single ? 'input.text' : `input.text[${index}]`);
        const windows = windowsOf(all, tokensMax - tokenizer.overhead(1)).map((tokens) => ({
          tokens,
          encoding: tokenizer.frame(tokens.map(({ id }) => id)),
        }));
        count += windows.length;
        if (count > WINDOWS_MAX) {
          throw invalidInput(
            'input.text',
            `texts that fit in ${WINDOWS_MAX} windows of ${tokensMax} tokens`,
            'more',
          );
        }
        windowsByText.push(windows);
        yield* windows;
      }
    }

    return encoder.prepare(
      encodings(),
      ({ encoding }) => encoding,
      (results) => {
        let next = 0;
        const entitiesIn = (window: Window) =>
          findEntities(scoreTokens(window, results[next++]?.[output]), labelOf, strategy).filter(
            ({ label }) => !ignored.includes(label),
          );
        const replies = windowsByText.map((windows, index) => {
          const chars = [...(texts[index] ?? '')];
          return mergeWindows(windows.map(entitiesIn)).map(({ label, score, start, end }) => ({
            [strategy === 'none' ? 'entity' : 'entity_group']: label,
            word: chars.slice(start, end).join(''),
            score: toScore(score),
            start,
            end,
          }));
        });
        return encodeJson(single ? replies[0] : replies);
      },
    );
  }

  return spanTask(context, encoder, { name, example: taskExamples[name], prepare });
}
