// Which of a folder's or repository's files make up the model. Paths are relative, with forward slashes.
import { posix } from 'node:path';
import { SetupError } from '../../../src/core/errors.ts';
import { clip, suggest } from '../../../src/core/text.ts';

const USUAL_GRAPHS = ['model.onnx', 'onnx/model.onnx'];
export const PYTHON_MODULE = 'model.py';
export const HANDLER_MODULES = ['handler.ts', 'handler.mts', 'handler.js', 'handler.mjs'];
export const MODEL_CARD = 'README.md';

/** What tasks read to prepare inputs and finish outputs. */
export const SIDE_FILES = [
  'config.json',
  'config_sentence_transformers.json',
  'modules.json',
  'preprocessor_config.json',
  'sentence_bert_config.json',
  'special_tokens_map.json',
  'tokenizer.json',
  'tokenizer_config.json',
];

/** The above, and what lies in the folders of sentence-transformers' modules. */
export const isSideFile = (file: string): boolean =>
  SIDE_FILES.includes(file) || /^\d+_(\w+\/config\.json|Dense\/model\.safetensors)$/.test(file);

/** Where to look for side files, nearest first: beside the graph if any are there, then at the top. */
export function sideFolders(files: readonly string[], graph: string): string[] {
  const beside = posix.dirname(graph);
  const hasAny = beside !== '.' && SIDE_FILES.some((name) => files.includes(`${beside}/${name}`));
  return hasAny ? [beside, '.'] : ['.'];
}

/** A text model with no pipeline of its own. One with PyTorch weights was trained, not converted. */
export const mayBeConversion = (files: readonly string[]): boolean =>
  files.some((file) => posix.basename(file) === 'tokenizer.json') &&
  !files.some((file) => /^(modules\.json|model.*\.safetensors|pytorch_model.*\.bin)$/.test(file));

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
