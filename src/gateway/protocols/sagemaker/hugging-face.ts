// Between `{"inputs": …}`, with the replies of transformers' pipelines, and each task's own input and output.
import type { ModelEntry } from '../../../core/catalogue.ts';
import { isRecordList } from '../../../core/input/records.ts';
import { encodeJson, isJsonObject, type Json, parseJson } from '../../../core/json.ts';
import { notLoadedYet } from '../../submit/models.ts';
import type { Invocation } from './schemas.ts';

export function nativeInputOf(model: ModelEntry, { inputs }: Invocation): Json {
  if (isJsonObject(inputs)) return inputs;
  if (model.task === 'embedding' || model.task === 'text-classification') return { text: inputs };
  if (model.task === 'image-classification' && typeof inputs === 'string') {
    const isBase64 = !/^(data:|https?:\/\/)/i.test(inputs);
    return { image: isBase64 ? `data:application/octet-stream;base64,${inputs}` : inputs };
  }
  if (model.task !== 'tensor' || isRecordList(inputs)) return inputs;
  if (!model.facts) throw notLoadedYet(model);
  const [only, another] = model.facts.signature.inputs;
  return only && !another ? { [only.name]: inputs } : inputs;
}

/** Only classifiers differ: without `top_k`, a text pipeline gives the best label of each text, in one list. */
export function pipelineOutputOf({ task }: ModelEntry, output: Uint8Array, topK?: number | null): Uint8Array {
  if (task !== 'text-classification' && task !== 'image-classification') return output;
  const labels = parseJson(output) as Json[];
  const isList = Array.isArray(labels[0]);
  const rankings = (isList ? labels : [labels]) as Json[][];
  if (task === 'text-classification' && topK === undefined) return encodeJson(rankings.map(([best]) => best));
  const kept = rankings.map((ranking) => ranking.slice(0, topK ?? undefined));
  return encodeJson(isList ? kept : kept[0]);
}
