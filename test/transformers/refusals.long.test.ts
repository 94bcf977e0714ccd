// Models that must not load, and what their owner is told.
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { beforeAll, expect, test } from 'vitest';
import { run } from '../clients/support.ts';
import { torchPython } from '../support/hub.ts';
import { folderWith } from '../support/processes.ts';
import { startSluice } from '../support/sluice.ts';

let sluice;
let mark;
let bare;
beforeAll(async () => {
  const python = await torchPython();
  const scratch = folderWith();
  [mark, bare] = [join(scratch, 'ran'), join(scratch, 'bin/python')];
  await run('python3', ['-m', 'venv', '--without-pip', scratch]);

  // A safetensors file with no tensors in it.
  const weights = { 'model.safetensors': Buffer.from('\x08\0\0\0\0\0\0\0{}      ') };
  const folderOf = (config, files = weights) =>
    folderWith({ 'config.json': JSON.stringify(config), ...files });
  const gpt = { model_type: 'gpt2', architectures: ['GPT2LMHeadModel'], n_layer: 1, n_head: 1, n_embd: 8 };
  const own = {
    ...gpt,
    architectures: ['OwnForCausalLM'],
    auto_map: { AutoModelForCausalLM: 'own.OwnForCausalLM' },
  };
  const models = {
    bare: { source: folderOf({ architectures: ['WhisperForConditionalGeneration'] }), python: bare },
    own: { source: folderOf(own, { ...weights, 'own.py': `open("${mark}", "w")` }), python },
    pickled: {
      source: folderOf(gpt, { 'pytorch_model.bin': `cbuiltins\nopen\n(V${mark}\nVw\ntR.` }),
      python,
    },
    empty: { source: folderOf(gpt), python },
  };
  sluice = await startSluice('serve', {
    config: { slices: { count: 1 }, server: { max_wait: '5m' }, models },
    ready: false,
  });
});

const refusalOf = async (model) =>
  sluice.until(
    async () => {
      await sluice.predict(model, { text: 'a' });
      const { models } = (await sluice.get('/v1/status')).body;
      return models.find(({ name, state }) => name === model && state === 'failed')?.error;
    },
    `${model} to fail`,
    300_000,
  );

test('missing packages give the one command that installs them all', async () => {
  expect(await refusalOf('bare')).toContain(`${bare} -m pip install torch transformers av\``);
});

test("code in a model's folder, or in its weights, is not run", async () => {
  expect(await refusalOf('own')).toContain('Sluice runs no code from a repository');
  expect(await refusalOf('pickled')).toMatch(/Unpickl|weights.only/i);
  expect(existsSync(mark)).toBe(false);
});

test('weights that are missing are not made up', async () => {
  expect(await refusalOf('empty')).toContain('its files lack weights that text-generation needs');
});
