// A model whose inputs and outputs pass through the user's own hooks.
import { SetupError } from '../../../../src/core/errors.ts';
import type { Task, TaskContext } from '../task.ts';
import { hookedTask } from './hooked-task.ts';
import { HookRunner } from './runner.ts';

export async function handlerTask(context: TaskContext): Promise<Task> {
  const { model, engine } = context;
  const path = model.settings.handler;
  if (!path) throw new SetupError(`"${model.name}" has no handler. Set models.${model.name}.handler.`);
  if (engine.takesJson) {
    throw new SetupError(
      `A handler gives tensors, but "${model.name}" takes JSON. Declare INPUTS and OUTPUTS in its Python, or drop the handler.`,
    );
  }
  const hooks = await HookRunner.start(context, { path });
  return hookedTask(hooks, {
    signature: engine.signature,
    example: model.settings.example ?? hooks.example,
    finish: (outputs, state) => hooks.call('finish', { outputs, state }),
  });
}
