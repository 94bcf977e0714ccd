// Which of a folder's or repository's files make up the model. Paths are relative, with forward slashes.
import { SetupError } from '../../../src/core/errors.ts';
import { clip, suggest } from '../../../src/core/text.ts';

const USUAL_GRAPHS = ['model.onnx', 'onnx/model.onnx'];
export const PYTHON_MODULE = 'model.py';
export const HANDLER_MODULES = ['handler.ts', 'handler.mts', 'handler.js', 'handler.mjs'];
export const MODEL_CARD = 'README.md';

const SIDE_FILES = new Set([
  'config.json',
  'config_sentence_transformers.json',
  'modules.json',
  'preprocessor_config.json',
  'sentence_bert_config.json',
  'special_tokens_map.json',
  'tokenizer.json',
  'tokenizer_config.json',
]);

/** What sentence-transformers adds to a network, and a conversion to ONNX tends to leave behind. */
export const isPipelineFile = (file: string): boolean =>
  /^(modules|sentence_bert_config|config_sentence_transformers|\d+_\w+\/config)\.json$/.test(file) ||
  /^\d+_Dense\/model\.safetensors$/.test(file);

/** A file that a task reads to prepare inputs or finish outputs. */
export const isSideFile = (file: string): boolean => SIDE_FILES.has(file) || isPipelineFile(file);

/** `where` names the folder or repository in errors. */
export function pickGraph(files: readonly string[], wanted: string | undefined, where: string): string {
  const graphs = files.filter((file) => file.endsWith('.onnx'));
  if (wanted !== undefined) {
    const file = wanted.replace(/^\.\//, '');
    if (graphs.includes(file)) return file;
    throw new SetupError(`${where} has no graph "${wanted}". Check \`file\`. ${suggest(file, graphs)}`);
  }
  const graph = graphs.length === 1 ? graphs[0] : USUAL_GRAPHS.find((file) => graphs.includes(file));
  if (graph) return graph;
  throw new SetupError(
    graphs.length === 0
      ? `${where} has no .onnx file. Export the model to ONNX, or serve it from a .py source.`
      : `${where} has several graphs: ${clip(graphs.join(', '), 400)}. Choose one with \`file\`.`,
  );
}
