// One call to a server that has OpenAI's routes: what it is sent, and what is made of its answers.
import { invalidInput, SluiceError } from '../../../../src/core/errors.ts';
import { isJsonObject, type Json, type JsonObject, memberOf } from '../../../../src/core/json.ts';
import { amount, tokensIn } from '../../../../src/core/relay/tokens.ts';
import type { ResolvedModel } from '../../../../src/core/resolved-model.ts';
import { describe } from '../../../../src/core/text.ts';
import type { GenerationEnd } from '../task.ts';

export class OpenAiExchange {
  readonly path: string;
  readonly request: JsonObject;
  hasFinished = false;
  #usage: Json | undefined;
  #guessedOutputTokens = 0;
  #hasSeveralChoices = false;

  constructor(
    input: Json | undefined,
    readonly model: ResolvedModel,
  ) {
    if (!isJsonObject(input) || !(input.messages || input.prompt !== undefined)) {
      const expected = `a JSON object with "messages" or "prompt" (for a server that takes anything else, set models.${model.name}.endpoint)`;
      throw invalidInput('input', expected, describe(input));
    }
    // The caller's `model` is Sluice's name for it, which the server would not know.
    const given = Object.entries(input).filter(([key, value]) => key !== 'model' && value !== null);
    this.path = input.messages ? '/v1/chat/completions' : '/v1/completions';
    this.request = { ...model.settings.options, ...Object.fromEntries(given) };
    const { stream, stream_options: options } = this.request;
    if (stream) this.request.stream_options = { ...(isJsonObject(options) && options), include_usage: true };
  }

  /** As the server counted them. One that does not say must not make calls free. */
  get tokens(): GenerationEnd {
    const { messages, prompt = '' } = this.request;
    const count = (name: string, guess: number) => {
      const stated = amount(memberOf(this.#usage, name)) ?? guess;
      // Of several choices, llama.cpp counts only one.
      return this.#hasSeveralChoices ? Math.max(stated, guess) : stated;
    };
    return {
      tokens: count('prompt_tokens', tokensIn(messages ?? prompt)),
      outputTokens: count('completion_tokens', this.#guessedOutputTokens),
    };
  }

  /** Takes a chunk or a whole completion, and gives it under Sluice's name for the model. */
  hear(answer: Json): JsonObject {
    if (!isJsonObject(answer) || !Array.isArray(answer.choices)) {
      const message = `The model's server answered ${this.path} with ${describe(answer)} that has no "choices".`;
      throw new SluiceError('upstream_failed', message);
    }
    this.#usage = answer.usage ?? this.#usage;
    for (const choice of answer.choices.filter(isJsonObject)) {
      this.hasFinished ||= Boolean(choice.finish_reason);
      this.#hasSeveralChoices ||= Boolean(choice.index);
      this.#guessedOutputTokens += this.request.stream ? 1 : tokensIn(choice.message ?? choice.text ?? '');
    }
    return { ...answer, model: this.model.name };
  }
}
