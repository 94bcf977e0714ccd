// Settings that a model's task never reads. They are told and not refused, since earlier releases took them.
import type { ModelSettings } from '../../../src/core/config/models.ts';
import { alsoTakesTensors } from '../../../src/core/input/check.ts';
import { hasOption, mediumOf } from '../../../src/core/input/tasks.ts';
import type { ResolvedModel } from '../../../src/core/resolved-model.ts';
import { isCheckpoint } from '../derive/encoder/files.ts';
import { isPipelineTask } from './transformers.ts';

export function unusedSettings({
  task,
  path,
  settings,
}: Pick<ResolvedModel, 'task' | 'path' | 'settings'>): string[] {
  const hasOptions = Object.keys(settings.options).length > 0;
  const isRead: Partial<Record<keyof ModelSettings, boolean>> = {
    pooling: task === 'embedding',
    normalize: task === 'embedding',
    max_tokens: mediumOf(task) === 'text' && !isPipelineTask(task),
    top_k: hasOption(task, 'top_k') || /^(text|zero-shot|image)-classification$/.test(task),
    ignore_config: isCheckpoint(path),
    options: !hasOptions || task === 'custom' || isPipelineTask(task) || alsoTakesTensors(task),
  };
  return Object.entries(isRead).flatMap(([name, read]) =>
    read || Reflect.get(settings, name) === undefined ? [] : name,
  );
}
