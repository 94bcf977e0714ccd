import { SetupError } from '../../../src/core/errors.ts';
import type { Task, TaskContext } from './task.ts';

/** Imports only the task in use, so that no slice pays for a tokenizer or an image library it does not need. */
async function importTask(context: TaskContext): Promise<Task> {
  const { model, engine } = context;
  if (engine.call) return (await import('./server/task.ts')).serverTask(model, engine.call);
  if (model.settings.handler && engine.stream)
    throw new SetupError(
      'A `handler` cannot be used with a model that streams. Move its work into stream().',
    );
  if (model.settings.handler) return (await import('./handler/task.ts')).handlerTask(context);
  if (model.transformers && engine.stream)
    return (await import('./text/generation.ts')).textGenerationTask(context, engine.stream);
  if (engine.takesJson) return (await import('./python-json.ts')).pythonJsonTask(context);
  if (model.transformers && model.task === 'image-classification') {
    return (await import('./pipeline.ts')).pipelineTask(context, model.task);
  }
  switch (model.task) {
    case 'embedding':
      return (await import('./text/embedding.ts')).embeddingTask(context);
    case 'rerank':
      return (await import('./text/rerank.ts')).rerankTask(context);
    case 'token-classification':
      return (await import('./text/token-classification.ts')).tokenClassificationTask(context);
    case 'question-answering':
      return (await import('./text/question-answering.ts')).questionAnsweringTask(context);
    case 'text-classification':
    case 'zero-shot-classification':
      return (await import('./text/classification.ts')).textClassificationTask(context);
    case 'image-classification':
      return (await import('./image/classification.ts')).imageClassificationTask(context);
    case 'tensor':
    case 'custom':
      return (await import('./tensor.ts')).tensorTask(context);
    default:
      return (await import('./pipeline.ts')).pipelineTask(context, model.task);
  }
}

/** A graph that earlier releases served as tensors still is, if the task that its files name cannot use it. */
export async function loadTask(context: TaskContext): Promise<Task> {
  const { model, log } = context;
  try {
    return await importTask(context);
  } catch (error) {
    if (!model.tensorVersion || !(error instanceof SetupError)) throw error;
    log.warn({ model: model.name }, `"${model.name}" takes only tensors. ${error.message}`);
    return { ...(await import('./tensor.ts')).tensorTask(context), takesOnlyTensors: true };
  }
}
