import { expect, test } from 'vitest';
import { answersOf, build, filesOf, models, tensorsOf } from './support.ts';

test("a RoBERTa with BERT's tokenizer reads its token types", async () => {
  const model = models.find(({ config }) => config.model_type === 'roberta');
  const answers = async (files) => answersOf(await build(files), model.config.pad_token_id);
  const withSecondType = (change) => {
    const tensors = tensorsOf(model).map(({ name, shape, values }) =>
      name.includes('token_type_embeddings')
        ? { name, shape: [2, shape[1]], values: Float32Array.of(...values, ...values.map(change)) }
        : { name, shape, values },
    );
    return filesOf(model, { config: { type_vocab_size: 2, tokenizer_class: 'BertTokenizer' }, tensors });
  };
  const plain = await answers(filesOf(model));
  expect(await answers(withSecondType((value) => value))).toEqual(plain);
  expect(await answers(withSecondType((value) => -value))).not.toEqual(plain);
});
