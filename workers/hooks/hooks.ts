// Puts a handler's hooks between the consumer's bytes and the values that their author sees.
import { deserialize, serialize } from 'node:v8';
import { SluiceError } from '../../src/core/errors.ts';
import { encodeJson, parseJson } from '../../src/core/json.ts';
import type { Signature } from '../../src/core/tensor/tensor.ts';
import type { Context, Handler } from '../../types/handler.d.ts';
import { imageReader } from './image/image.ts';
import { applyRecipe, type Recipe } from './image/recipe.ts';
import { compile, importHandler } from './module.ts';
import type { Compiled, Hooks, Setup } from './protocol.ts';
import { readFeeds, showOutputs } from './tensors.ts';

type AnyHandler = Pick<Handler<unknown>, 'prepare'> & Partial<Handler<unknown>>;

function contextOf({ options, folder, allow, maxPixels }: Setup): Context {
  return {
    options,
    folder,
    readImage: imageReader(allow, maxPixels),
    invalidInput: (message) => new SluiceError('invalid_input', message),
  };
}

function imageHandler(recipe: Recipe | null, { inputs }: Signature): AnyHandler {
  return {
    async prepare(input, { readImage }) {
      const image = await readImage(input);
      const pixels = recipe
        ? applyRecipe(image, recipe)
        : { shape: [1, image.height, image.width, 3], data: image.data };
      return { tensors: Object.fromEntries(inputs.map(({ name }) => [name, pixels])) };
    },
  };
}

async function loadHandler({
  source,
  signature,
}: Setup): Promise<{ handler: AnyHandler; compiled?: Compiled }> {
  if ('recipe' in source) return { handler: imageHandler(source.recipe, signature) };
  const compiled = source.compiled ?? (await compile(source.path));
  return { handler: await importHandler(compiled), compiled };
}

/** The consumer calls nothing else until `load` has answered. */
export function createHooks(): Hooks {
  let handler: AnyHandler;
  let context: Context;
  let signature: Signature;
  return {
    async load(setup) {
      const loaded = await loadHandler(setup);
      handler = loaded.handler;
      context = contextOf(setup);
      signature = setup.signature;
      await handler.load?.(context);
      const { example } = handler;
      return {
        compiled: loaded.compiled,
        example: example === undefined ? undefined : parseJson(encodeJson(example)),
      };
    },
    async prepare({ format, payload }) {
      const prepared = await handler.prepare(format === 'json' ? parseJson(payload) : payload, context);
      if (!prepared?.tensors) throw new Error('it must return { tensors, state }.');
      return { feeds: readFeeds(prepared.tensors, signature), state: serialize(prepared.state) };
    },
    async finish({ outputs, state }) {
      const output = await handler.finish?.(showOutputs(outputs), deserialize(state), context);
      if (output === undefined) throw new Error('it returned nothing.');
      return encodeJson(output);
    },
  };
}
