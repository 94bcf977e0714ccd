// A model server does its own batching, so each job is one HTTP call to it.
import { concurrencyOf } from '../../../../src/core/config/models.ts';
import { invalidInput } from '../../../../src/core/errors.ts';
import { encodeJson, type Json, jsonIn, stringifyJson } from '../../../../src/core/json.ts';
import type { ResolvedModel } from '../../../../src/core/resolved-model.ts';
import type { Engine } from '../../../engine/engine.ts';
import { generatingTask } from '../generating.ts';
import type { ChunkGenerator, Task } from '../task.ts';
import { OpenAiExchange } from './openai.ts';
import { type ReplyListener, replyReader } from './reply.ts';

const CHAT_EXAMPLE = {
  messages: [{ role: 'user', content: 'What is a sluice?' }],
  max_tokens: 64,
  stream: true,
};

export function serverTask(model: ResolvedModel, call: NonNullable<Engine['call']>): Task {
  const { endpoint } = model.settings;

  const generate: ChunkGenerator['generate'] = async ({ format, payload, reply }, emit, signal) => {
    if (reply === 'tensors' || (format !== 'json' && format !== 'raw'))
      throw invalidInput('input', 'JSON, text or bytes', 'tensors');
    const exchange = endpoint ? undefined : new OpenAiExchange(jsonIn(payload), model);
    const hear = (answer: Json) => exchange?.hear(answer) ?? answer;
    let output: Uint8Array | undefined;
    const listener: ReplyListener = {
      onChunk: (chunk) => emit(stringifyJson(hear(chunk))),
      onOutput(whole) {
        output = encodeJson(hear(whole));
      },
      isWhole: exchange && (() => exchange.hasFinished),
    };
    await call({
      path: exchange?.path ?? endpoint ?? '/',
      contentType: exchange || format === 'json' ? 'application/json' : 'application/octet-stream',
      body: exchange ? encodeJson(exchange.request) : payload,
      signal,
      onReply: (status, contentType) => replyReader(status, contentType, listener),
    });
    return { output, ...exchange?.tokens };
  };

  return {
    ...generatingTask(endpoint ? null : CHAT_EXAMPLE, {
      concurrency: concurrencyOf(model.settings),
      generate,
    }),
    unbatchedBecause: 'its server does its own batching',
  };
}
