import { z } from 'zod';
import type { TaskName } from '../../../src/core/config/models.ts';
import { isCheckpoint } from '../derive/encoder/files.ts';
import { findModelFile, readModelJson } from '../model-files.ts';
import { readCard } from './card.ts';
import { VOCABULARY_FILES } from './layout.ts';

const TELLING_FILES = ['tokenizer.json', 'tokenizer_config.json', 'preprocessor_config.json', 'modules.json'];

const networkConfig = z.object({
  architectures: z.array(z.string()).nullish(),
  id2label: z.record(z.string(), z.unknown()).nullish(),
  problem_type: z.string().nullish(),
});

/** What a model's own files say that it does. A graph that they do not explain is served as tensors. */
export async function inferTask(folders: string[], path = ''): Promise<TaskName> {
  const has = (file: string) => findModelFile(folders, file) !== undefined;
  const isBuilt = isCheckpoint(path);
  if (!TELLING_FILES.some(has) && !(isBuilt && VOCABULARY_FILES.some(has))) return 'tensor';

  const config = await readModelJson(folders, 'config.json', networkConfig);
  const architecture = config?.architectures?.[0] ?? '';
  const cards = await Promise.all(folders.map(readCard));
  const tag = cards.find((card) => card.pipelineTag)?.pipelineTag;

  if (has('preprocessor_config.json')) {
    const classifies = architecture.includes('ForImageClassification') || tag === 'image-classification';
    return classifies ? 'image-classification' : 'tensor';
  }
  if (architecture.endsWith('ForSequenceClassification')) {
    const scoresOnly = Object.keys(config?.id2label ?? {}).length === 1;
    const ranks = tag === 'text-ranking' || config?.problem_type !== 'regression';
    return scoresOnly && ranks ? 'rerank' : 'text-classification';
  }
  // An embedding model may keep the architecture of the checkpoint that it was trained from.
  if (has('modules.json') || tag === 'sentence-similarity' || tag === 'feature-extraction')
    return 'embedding';
  if (architecture.endsWith('ForTokenClassification')) return 'token-classification';
  if (architecture.endsWith('ForQuestionAnswering')) return 'question-answering';
  // An exported language model gives logits, but a built one is the encoder alone.
  if (isBuilt && /(^|ForMaskedLM|ForPreTraining)$/.test(architecture)) return 'embedding';
  return /(?<!Head)Model$/.test(architecture) ? 'embedding' : 'tensor';
}
