import { mkdirSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { withAbsolutePaths } from '../../src/cli/settings/paths.ts';
import { modelSettings } from '../../src/core/config/models.ts';
import { unusedSettings } from '../../workers/models/sources/unused-settings.ts';
import { fieldsReader } from '../../workers/models/tasks/defaults.ts';
import { currentSource } from '../../workers/supervisor/model-list.ts';
import { folderWith } from '../support/processes.ts';

const settingsOf = (given) => modelSettings.parse({ source: 'model.onnx', ...given });

test.each(['acme/net', 'acme/net@refs/pr/1'])(
  "%s is on the hub until a folder has its owner's name",
  (source) => {
    const base = folderWith();
    const settings = withAbsolutePaths(base, settingsOf({ source }));
    expect(currentSource(settings)).toBe(`hf:${source}`);
    mkdirSync(join(base, 'acme'));
    expect(currentSource(settings)).toBe(join(base, source));
  },
);

test.each(['./acme/net', 'acme/net.onnx', 'acme/net/1', 'net'])('%s is never on the hub', (source) => {
  expect(currentSource(withAbsolutePaths('/none', settingsOf({ source })))).toBe(join('/none', source));
});

test.each([
  ['embedding', { pooling: 'cls', max_tokens: 9, top_k: 1 }, ['top_k']],
  ['text-classification', { normalize: false, top_k: 1, options: { a: 1 } }, ['normalize', 'options']],
  ['question-answering', { top_k: 2, options: { max_answer_len: 3 } }, []],
  ['translation', { max_tokens: 9, options: { tgt_lang: 'fr' } }, ['max_tokens']],
  ['tensor', { ignore_config: ['a'] }, ['ignore_config']],
])('%s is told which of %j it does not read', (task, given, unused) => {
  expect(unusedSettings({ task, path: 'model.onnx', settings: settingsOf(given) })).toEqual(unused);
});

test("`top_k` and `options` are defaults for an input's fields", () => {
  const read = fieldsReader('question-answering', settingsOf({ top_k: 2, options: { max_answer_len: 3 } }));
  expect(read({ question: 'a' })).toEqual({ question: 'a', top_k: 2, max_answer_len: 3 });
  expect(read({ top_k: 1, max_answer_len: null })).toEqual({ top_k: 1, max_answer_len: 3 });
});
