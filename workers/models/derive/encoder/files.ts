// The files that an encoder is built from. A checkpoint is a safetensors file, or the index of several.
import { basename, dirname, join } from 'node:path';
import { z } from 'zod';
import type { ModelSettings } from '../../../../src/core/config/models.ts';
import { readModelJson } from '../../model-files.ts';
import { describeNetwork, type Network } from './config.ts';

const shardName = z
  .string()
  .regex(/^[^/\\]+\.safetensors$/, 'expected a .safetensors file in the same folder');
const shardIndex = z.object({ weight_map: z.record(z.string(), shardName) });

export const isCheckpoint = (path: string): boolean => /\.safetensors(\.index\.json)?$/i.test(path);

export async function shardsOf(checkpoint: string): Promise<string[]> {
  const folder = dirname(checkpoint);
  const index =
    /\.json$/i.test(checkpoint) && (await readModelJson([folder], basename(checkpoint), shardIndex));
  if (!index) return [checkpoint];
  return [...new Set(Object.values(index.weight_map))].sort().map((name) => join(folder, name));
}

const namesTokenizer = z.object({ tokenizer_class: z.string().nullish() });

/** Needs only the settings beside `checkpoint`, so a model can be refused before its weights are downloaded. */
export async function readNetwork(checkpoint: string, { ignore_config }: ModelSettings): Promise<Network> {
  const folders = [dirname(checkpoint)];
  const network = describeNetwork(await readModelJson(folders, 'config.json', z.unknown()), ignore_config);
  const { family, sizes } = network;
  if (family.tokenTypes !== 'first' || sizes.tokenTypes === 1) return network;
  // Some RoBERTas are trained with BERT's tokenizer, which marks the second text of a pair.
  const tokenizerIn = async (file: string) =>
    (await readModelJson(folders, file, namesTokenizer))?.tokenizer_class;
  const tokenizer = (await tokenizerIn('tokenizer_config.json')) ?? (await tokenizerIn('config.json'));
  return tokenizer?.startsWith('Bert') ? { ...network, family: { ...family, tokenTypes: 'input' } } : network;
}
