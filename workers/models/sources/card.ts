// The few facts we need from the YAML at the top of a model's README.
import { readFile } from 'node:fs/promises';
import { load } from 'js-yaml';
import { z } from 'zod';
import { findModelFile } from '../model-files.ts';
import { MODEL_CARD } from './layout.ts';

export interface Card {
  pipelineTag: string | undefined;
  tags: string[];
  /** The one repository whose weights these are, in another format. */
  convertedFrom: string | undefined;
}

/** A scalar or a list of them; anything else says nothing that we can use. */
const values = z.union([z.string().transform((value) => [value]), z.array(z.string())]).catch([]);
const cardSchema = z.object({
  pipeline_tag: values,
  tags: values,
  base_model: values,
  base_model_relation: values,
});

function frontMatterOf(readme: string): unknown {
  const [, yaml = ''] = /^\s*---\r?\n(.*?)\n---/s.exec(readme) ?? [];
  try {
    return load(yaml, { json: true });
  } catch {
    // A card is only a hint: the hub itself serves a model whose card it cannot read.
    return undefined;
  }
}

export function parseCard(readme: string): Card {
  const card = cardSchema.parse(Object(frontMatterOf(readme)));
  const [relation = 'quantized'] = card.base_model_relation;
  const isConversion = card.base_model.length === 1 && relation === 'quantized';
  return {
    pipelineTag: card.pipeline_tag[0],
    tags: card.tags,
    convertedFrom: isConversion ? card.base_model[0] : undefined,
  };
}

export async function readCard(folder: string): Promise<Card> {
  const path = findModelFile([folder], MODEL_CARD);
  return parseCard(path ? await readFile(path, 'utf8') : '');
}
