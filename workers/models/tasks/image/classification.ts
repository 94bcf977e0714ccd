// Labels for an image, best first, as transformers' image-classification pipeline would give them.

import { z } from 'zod';
import { SetupError } from '../../../../src/core/errors.ts';
import { taskExamples } from '../../../../src/core/input/examples.ts';
import { encodeJson } from '../../../../src/core/json.ts';
import { readModelJson } from '../../model-files.ts';
import { floatsOf } from '../floats.ts';
import { hookedTask } from '../handler/hooked-task.ts';
import { HookRunner } from '../handler/runner.ts';
import { loadLabeller } from '../labels.ts';
import { logitsOf } from '../logits.ts';
import type { Task, TaskContext } from '../task.ts';
import { recipeOf } from './preprocessor.ts';

const TOP_K = 5;

const anyObject = z.record(z.string(), z.unknown());

export async function imageClassificationTask(context: TaskContext): Promise<Task> {
  const { folders, settings } = context.model;
  const { signature } = context.engine;
  const preprocessor = await readModelJson(folders, 'preprocessor_config.json', anyObject);
  if (!preprocessor || signature.inputs.length !== 1 || !signature.inputs[0]?.type.startsWith('float')) {
    throw new SetupError(
      'This task needs a preprocessor_config.json, and a model whose one input is pixels as floats. Otherwise write a handler (docs/custom-code.md).',
    );
  }
  const config = await readModelJson(folders, 'config.json', anyObject);
  const recipe = recipeOf(preprocessor, config?.model_type);
  const logits = logitsOf(signature);
  const label = await loadLabeller(folders, settings.top_k ?? TOP_K);

  return hookedTask(await HookRunner.start(context, { recipe }), {
    signature,
    example: settings.example ?? taskExamples['image-classification'],
    finish: (outputs) => encodeJson(label(floatsOf(outputs[logits.name]))),
  });
}
