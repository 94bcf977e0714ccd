// Models that run in transformers: which files they are made of, and what they do.
import { join } from 'node:path';
import { z } from 'zod';
import { type ModelSettings, pipelineTaskNames, type TaskName } from '../../../src/core/config/models.ts';
import { SetupError } from '../../../src/core/errors.ts';
import { clip } from '../../../src/core/text.ts';
import { canBuildEncoder } from '../derive/encoder/config.ts';
import { findModelFile, readModelJson } from '../model-files.ts';
import { readCard } from './card.ts';
import { inferTask } from './infer-task.ts';
import { findCheckpoint, findGraph, isSideFile, MODEL_CARD } from './layout.ts';
import type { Located } from './source.ts';

/** Settings and vocabularies. No Python file is among them. */
const DESCRIPTION =
  /^((\w+_)?config|tokenizer|special_tokens_map|added_tokens|normalizer|chat_template|\w*vocab\w*|merges|bpe)\.(json|txt|jinja|codes)$|^[^/]+\.(model|spm|tiktoken)$/;
/** In order of preference. PyTorch reads the second kind with no code in it run. */
const WEIGHTS = [
  /^model(-\d+-of-\d+)?\.safetensors(\.index\.json)?$/,
  /^pytorch_model(-\d+-of-\d+)?\.bin(\.index\.json)?$/,
];

export const isPipelineTask = (task: string | undefined): boolean =>
  pipelineTaskNames.some((name) => name === task);

/**
 * Those of `files` that transformers loads, if it is to run this model: Sluice prefers a graph, or one that it
 * can build. `fetch` puts files in `folder`.
 */
export async function locateForTransformers(
  {
    folder,
    paths: files,
    fetch,
  }: { folder: string; paths: string[]; fetch?(paths: string[]): Promise<void> },
  { file, task, handler }: ModelSettings,
): Promise<Located | undefined> {
  const weights = WEIGHTS.map((kind) => files.filter((name) => kind.test(name))).find(
    ({ length }) => length > 0,
  );
  const needsGraph = file !== undefined || handler !== undefined || task === 'tensor';
  if (!weights || !files.includes('config.json') || files.includes('adapter_config.json') || needsGraph)
    return undefined;
  if (!isPipelineTask(task)) {
    if (findGraph(files)) return undefined;
    await fetch?.(['config.json']);
    if (findCheckpoint(files) && canBuildEncoder(await readModelJson([folder], 'config.json', z.unknown())))
      return undefined;
  }
  const described = files.filter((name) => DESCRIPTION.test(name) || isSideFile(name));
  await fetch?.([MODEL_CARD, ...described]);
  // Before the weights, which may be gigabytes of a model that Sluice has no task for.
  const chosen = task ?? (await inferPipeline(folder));
  await fetch?.(weights);
  const transformers = { task: chosen, files: [...described, ...weights] };
  return { path: join(folder, 'config.json'), folders: [folder], bare: false, transformers };
}

const networkConfig = z.object({
  architectures: z.array(z.string()).nullish(),
  model_type: z.string().nullish(),
  is_encoder_decoder: z.boolean().nullish(),
  /** Only timm's models have these. */
  pretrained_cfg: z.unknown().optional(),
  num_classes: z.int().nullish(),
});

const byArchitecture: [RegExp, TaskName][] = [
  [/ForCTC$|^(Whisper|Speech2Text|Moonshine)ForConditionalGeneration$/, 'automatic-speech-recognition'],
  [/ForAudioClassification$|^(Wav2Vec2|Hubert|WavLM)\w*ForSequenceClassification$/, 'audio-classification'],
  [/(?<!^Owl\w+|^GroundingDino)ForObjectDetection$/, 'object-detection'],
  [/ForImageClassification/, 'image-classification'],
  [/^(CLIP|ChineseCLIP|Siglip2?)Model$/, 'zero-shot-image-classification'],
  [/^(VisionEncoderDecoderModel|BlipForConditionalGeneration)$/, 'image-to-text'],
  [/^(MarianMTModel|M2M100ForConditionalGeneration)$/, 'translation'],
];

/** Only the card tells these apart. Where it has several among its tags, the first here wins. */
const REWRITING = ['text2text-generation', 'translation', 'summarization'] as const;

async function inferPipeline(folder: string): Promise<TaskName> {
  const config = (await readModelJson([folder], 'config.json', networkConfig)) ?? {};
  const architecture = config.architectures?.[0] ?? '';
  const { pipelineTag: tag, tags } = await readCard(folder);
  if (config.pretrained_cfg) return config.num_classes ? 'image-classification' : 'image-feature-extraction';
  const named = byArchitecture.find(([pattern]) => pattern.test(architecture))?.[1];
  if (named) return named;

  if (!findModelFile([folder], 'preprocessor_config.json')) {
    const own = await inferTask([folder]);
    if (own === 'text-classification' && tag === 'zero-shot-classification') return tag;
    if (own !== 'tensor') return own;
    if (/ForMaskedLM$/.test(architecture)) return 'fill-mask';
    if (config.is_encoder_decoder)
      return REWRITING.find((task) => (tag ? [tag] : tags).includes(task)) ?? 'text2text-generation';
    if (/ForCausalLM$|LMHeadModel$/.test(architecture)) return 'text-generation';
  } else if (
    tag === 'image-feature-extraction' ||
    /^(Dino|ViT|Swin|ConvNext|ResNet)\w*Model$/.test(architecture)
  ) {
    return 'image-feature-extraction';
  }
  const what =
    clip([architecture || config.model_type, tag].filter(Boolean).join(', '), 200) || 'an unnamed network';
  throw new SetupError(
    `Sluice has no task for this model (${what}). Set \`task\`, or serve it from a .py source.`,
  );
}
