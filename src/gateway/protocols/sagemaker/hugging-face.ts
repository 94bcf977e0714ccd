// Between `{"inputs": …}`, with the replies of transformers' pipelines, and each task's own input and output.
import type { ModelEntry } from '../../../core/catalogue.ts';
import { invalidInput } from '../../../core/errors.ts';
import { isRecordList } from '../../../core/input/records.ts';
import { isBuiltIn, mediumOf, taskInputs } from '../../../core/input/tasks.ts';
import { encodeJson, isJsonObject, type Json, type JsonObject, parseJson } from '../../../core/json.ts';
import { notLoadedYet } from '../../submit/models.ts';
import type { Invocation } from './schemas.ts';

/** What a reply's shape depends on. */
export interface Asked {
  topK?: number | null;
  /** Set for zero-shot classification, whose pipeline repeats them. */
  sequences?: Json;
}

/** `InferenceClient` and its twin in JavaScript read the hosted API's replies, and not a container's. */
export const isHubClient = (userAgent = ''): boolean =>
  /\bhf_hub\/|@huggingface\/inference\//.test(userAgent);

function fieldsOf(model: ModelEntry, inputs: Json): Json {
  if (isJsonObject(inputs)) return inputs;
  const medium = mediumOf(model.task);
  if (medium === 'text' && Array.isArray(inputs) && inputs.length > 0 && inputs.every(isJsonObject)) {
    const names = new Set(inputs.flatMap(Object.keys));
    if (names.size > 2) throw invalidInput('inputs', 'objects with "text" and "text_pair"', 'other fields');
    return Object.fromEntries([...names].map((name) => [name, inputs.map((pair) => pair[name] ?? null)]));
  }
  if (medium === 'text' && isBuiltIn(model.task))
    return taskInputs[model.task].needs.length > 1 ? inputs : { text: inputs };
  if (medium && typeof inputs === 'string') {
    const isBase64 = !/^(data:|https?:\/\/)/i.test(inputs);
    return { [medium]: isBase64 ? `data:application/octet-stream;base64,${inputs}` : inputs };
  }
  if (model.task !== 'tensor' || isRecordList(inputs)) return inputs;
  if (!model.facts) throw notLoadedYet(model);
  const [only, another] = model.facts.signature.inputs;
  return only && !another ? { [only.name]: inputs } : inputs;
}

/** Parameters become the task's options, and the task refuses any that are not its own. */
export function nativeInputOf(model: ModelEntry, invocation: Invocation): { input: Json; asked: Asked } {
  const { top_k: topK, truncation, padding, generate_parameters, ...others } = invocation.parameters ?? {};
  // Labels are cut in the reply. Any other task that has no such option refuses it, unless it cannot matter.
  const passesTopK = !RANKS_LABELS.test(model.task ?? '') && !/^(embedding|tensor)$/.test(model.task ?? '');
  const named = {
    ...others,
    ...generate_parameters,
    prompt_name: invocation.prompt_name,
    ...(passesTopK && topK && { [model.task === 'rerank' ? 'top_n' : 'top_k']: topK }),
  };
  const options = Object.entries(named).filter(([, value]) => value !== undefined && value !== null);
  const fields = fieldsOf(model, invocation.inputs);
  if (!isJsonObject(fields)) return { input: fields, asked: { topK } };
  const input: JsonObject = { ...fields, ...(Object.fromEntries(options) as JsonObject) };
  return { input, asked: { topK, sequences: input.candidate_labels ? input.text : undefined } };
}

/** Pipelines that write text give a list even for one input. */
const WRITES_TEXT = /^(translation|summarization|text2text-generation|text-generation|image-to-text)$/;
const RANKS_LABELS = /^(text|zero-shot|image|zero-shot-image)-classification$|^object-detection$/;

export function pipelineOutputOf(
  { task }: ModelEntry,
  output: Uint8Array,
  { topK, sequences }: Asked,
  forHubClient: boolean,
): Uint8Array {
  if (WRITES_TEXT.test(task ?? '')) return encodeJson([parseJson(output)].flat());
  if (!RANKS_LABELS.test(task ?? '')) return output;
  const labels = parseJson(output) as Json[];
  const isList = Array.isArray(labels[0]);
  const rankings = ((isList ? labels : [labels]) as JsonObject[][]).map((all) =>
    all.slice(0, topK ?? undefined),
  );
  const reply = (replies: Json[]) => encodeJson(isList ? replies : replies[0]);
  if (mediumOf(task) !== 'text') return reply(rankings);
  if (sequences === undefined) {
    if (forHubClient) return encodeJson(rankings);
    // Without `top_k`, a text pipeline gives the best label of each text, in one list.
    return topK === undefined ? encodeJson(rankings.map(([best]) => best)) : reply(rankings);
  }
  if (forHubClient) return reply(rankings);
  return reply(
    rankings.map((ranking, index) => ({
      sequence: [sequences].flat()[index] ?? null,
      labels: ranking.map(({ label = null }) => label),
      scores: ranking.map(({ score = null }) => score),
    })),
  );
}
