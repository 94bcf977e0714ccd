// The int8 derivation from start to end: calibrate, quantise, and compare with the original.
import { basename, join } from 'node:path';
import { type Agreement, describeAgreement } from '../../../../src/core/agreement.ts';
import { messageOf } from '../../../../src/core/errors.ts';
import type { Tensors } from '../../../../src/core/tensor/tensor.ts';
import type { Graph } from '../../../engine/onnx.ts';
import { loadTask } from '../../tasks/load.ts';
import type { Task } from '../../tasks/task.ts';
import { type DerivationJob, type Findings, Refusal } from '../derivation.ts';
import { GraphEditor } from '../onnx/editor.ts';
import { OnnxFile } from '../onnx/file.ts';
import { openOnCpu, watchValues } from '../onnx/watch.ts';
import { skipUnreadTokens } from '../rewrites/encoder.ts';
import { AGREEMENT_MIN, type Answers, isCloseEnough, measureAgreement } from './agreement.ts';
import { countProducts, productsToQuantise, quantiseGraph, SIDE_MIN } from './quantise.ts';
import { prepareSamples } from './samples.ts';

const FIX = 'Remove `precision` to serve it as it is.';

const productInputs = (graph: GraphEditor) =>
  productsToQuantise(graph).map(({ node }) => node.input[0] ?? '');

async function answer(session: Graph, task: Task, group: Tensors[]): Promise<Tensors[]> {
  const answers: Tensors[] = [];
  for (const feeds of group) {
    const outputs = await session.run(feeds);
    answers.push(task.reduce?.(outputs, feeds) ?? outputs);
  }
  return answers;
}

/** Leaves out the inputs that the original refuses, since a task may have made them up. */
async function answerChecks(original: Graph, task: Task, checks: Tensors[][]) {
  const accepted: Tensors[][] = [];
  const answers: Answers = [];
  let cause = 'its inputs are too large to make up';
  for (const group of checks) {
    try {
      answers.push(await answer(original, task, group));
      accepted.push(group);
    } catch (error) {
      cause = messageOf(error);
    }
  }
  if (accepted.length > 0) return { accepted, answers };
  throw new Refusal(
    `There is no input to compare int8 with the original on (${cause}). Give the model an \`example\`.`,
  );
}

function requireAgreement(agreement: Agreement, isMadeUp = false): void {
  if (isCloseEnough(agreement)) return;
  const { mean, least } = AGREEMENT_MIN[agreement.measure];
  const needed = least > 0 ? `${mean} and ${least}` : mean;
  const advice = isMadeUp ? ' The inputs were made up, so a real `example` may do better.' : '';
  throw new Refusal(
    `int8 changes its answers too much: ${describeAgreement(agreement)}, where it needs ${needed}.${advice} ${FIX}`,
  );
}

export async function deriveInt8({ model, input, output, scratch, log }: DerivationJob): Promise<Findings> {
  const file = OnnxFile.read(input);
  const graph = new GraphEditor(file);
  const nothingToQuantise = new Refusal(
    `${basename(model.path)} has nothing for int8 to quantise: no MatMul or Gemm has constant float32 weights of at least ${SIDE_MIN} × ${SIDE_MIN}. ${FIX}`,
  );
  if (countProducts(graph) === 0) throw nothingToQuantise;

  const original = await openOnCpu(input);
  const { signature } = original;
  const task = await loadTask({
    model,
    engine: { signature, takesJson: false, examples: [] },
    allow: [],
    log,
  });
  try {
    const { calibration, checks, isMadeUp } = await prepareSamples(model, task);
    const { accepted, answers } = await answerChecks(original, task, checks);
    await original.release();

    let samples: Tensors[] = [];
    if (calibration.length > 0 && productInputs(graph).length > 0) {
      if (task.padding) await skipUnreadTokens(graph, calibration, join(scratch, 'shapes.onnx'));
      samples = await watchValues(file, join(scratch, 'calibration.onnx'), productInputs(graph), calibration);
    }
    const mayHoldNaN = signature.inputs.some(({ type }) => type.startsWith('float'));
    if (quantiseGraph(graph, { samples, mayHoldNaN }) === 0) throw nothingToQuantise;
    file.write(output);

    const quantised = await openOnCpu(output);
    const newAnswers: Answers = [];
    for (const group of accepted) newAnswers.push(await answer(quantised, task, group));
    const agreement = measureAgreement(model.task, answers, newAnswers);
    requireAgreement(agreement, isMadeUp);
    return { agreement };
  } finally {
    await task.close?.();
  }
}
