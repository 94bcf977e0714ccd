// The inputs that a model is calibrated on, and the others that it is then checked on.
import { encodeJson, type Json } from '../../../../src/core/json.ts';
import type { ResolvedModel } from '../../../../src/core/resolved-model.ts';
import type { Tensors } from '../../../../src/core/tensor/tensor.ts';
import type { Task } from '../../tasks/task.ts';
import { CALIBRATION_TEXTS, CHECK_SEARCHES } from './texts.ts';

export interface Samples {
  /** Empty for a task with no built-in inputs: made-up ones would calibrate for the wrong values. */
  calibration: Tensors[];
  /** A group is one query's documents, or else one input. */
  checks: Tensors[][];
  /** Set when the checks are patterns of numbers, for want of an example. */
  isMadeUp?: boolean;
}

export async function prepareSamples(model: ResolvedModel, task: Task): Promise<Samples> {
  const piecesOf = async (input: Json) =>
    (await task.prepare({ format: 'json', payload: encodeJson(input) })).pieces;
  const singly = (pieces: Tensors[]) => pieces.map((piece) => [piece]);

  if (model.task === 'rerank') {
    const pairs = CALIBRATION_TEXTS.map((document, index) => ({
      // Some pairs match, since a reranker's values differ most between those that do and do not.
      query: (index % 3 === 0 ? document : (CALIBRATION_TEXTS.at(index - 1) ?? '')).slice(0, 40),
      documents: [document],
    }));
    return {
      calibration: (await Promise.all(pairs.map(piecesOf))).flat(),
      checks: await Promise.all(CHECK_SEARCHES.map(piecesOf)),
    };
  }
  if (model.task === 'question-answering') {
    const ask = (question: string, context: string) => piecesOf({ question, context });
    const samples = CALIBRATION_TEXTS.map((text) => ask(`${text.slice(0, 20)}?`, text));
    const checks = CHECK_SEARCHES.map(({ query, documents }) => ask(query, documents.join(' ')));
    return {
      calibration: (await Promise.all(samples)).flat(),
      checks: singly((await Promise.all(checks)).flat()),
    };
  }
  if (
    model.task === 'embedding' ||
    model.task === 'text-classification' ||
    model.task === 'token-classification'
  ) {
    const texts = CHECK_SEARCHES.flatMap(({ query, documents }) => [query, ...documents]);
    return {
      calibration: await piecesOf({ text: CALIBRATION_TEXTS }),
      checks: singly(await piecesOf({ text: texts })),
    };
  }
  // An example comes first. Made-up inputs, such as a mask of random numbers, say less about real answers.
  const probes = await task.probes();
  const isMadeUp =
    model.task === 'image-classification' ? model.settings.example === undefined : task.guessesProbes;
  return { calibration: [], checks: singly(isMadeUp ? probes : probes.slice(0, 1)), isMadeUp };
}
