// Labels for each text, best first, as transformers' text-classification pipeline would give them.
import { textInputOf } from '../../../../src/core/input/fields.ts';
import { readTextInput } from '../../../../src/core/input/text.ts';
import { encodeJson } from '../../../../src/core/json.ts';
import { floatsOf } from '../floats.ts';
import { loadLabeller } from '../labels.ts';
import { logitsOf } from '../logits.ts';
import type { Task, TaskContext } from '../task.ts';
import { loadEncoder, PROBE_TEXTS } from './encoder.ts';

export async function textClassificationTask(context: TaskContext): Promise<Task> {
  const { folders, settings } = context.model;
  const logits = logitsOf(context.engine.signature);
  const { tokenizer, tokensMax, padding, prepare } = await loadEncoder(context, 1);
  const label = await loadLabeller(folders, settings.top_k);
  const encode = (text: string) => tokenizer.encode(text, tokensMax);

  return {
    example: settings.example ?? { text: 'The new gate works beautifully.' },
    padding,
    probes: async () => (await prepare(PROBE_TEXTS, encode, encodeJson)).pieces,
    prepare(input) {
      const { texts, single } = readTextInput(textInputOf(input));
      return prepare(texts, encode, (outputs) => {
        const labels = outputs.map((output) => label(floatsOf(output[logits.name])));
        return encodeJson(single ? labels[0] : labels);
      });
    },
  };
}
