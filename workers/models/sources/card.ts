// The few facts we need from the YAML at the top of a model's README.
import { readFile } from 'node:fs/promises';
import { findModelFile } from '../model-files.ts';
import { MODEL_CARD } from './layout.ts';

export interface Card {
  pipelineTag: string | undefined;
  /** The one repository whose weights these are, in another format. */
  convertedFrom: string | undefined;
}

/** A top-level key's scalar, or the items of its list in either style. */
function valuesAt(yaml: string, key: string): string[] {
  const [, text = ''] = new RegExp(`^${key}:(.*(?:\\n[ \\t]*- .*)*)`, 'm').exec(yaml) ?? [];
  return text.replace(/#.*/g, '').match(/\w[\w./-]*/g) ?? [];
}

export function parseCard(readme: string): Card {
  const [, yaml = ''] = /^\s*---\n(.*?)\n---/s.exec(readme.replaceAll('\r', '')) ?? [];
  const bases = valuesAt(yaml, 'base_model');
  const [relation = 'quantized'] = valuesAt(yaml, 'base_model_relation');
  return {
    pipelineTag: valuesAt(yaml, 'pipeline_tag')[0],
    convertedFrom: bases.length === 1 && relation === 'quantized' ? bases[0] : undefined,
  };
}

export async function readCard(folder: string): Promise<Card> {
  const path = findModelFile([folder], MODEL_CARD);
  return parseCard(path ? await readFile(path, 'utf8') : '');
}
