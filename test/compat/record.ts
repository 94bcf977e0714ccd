// Records what the compatibility tests hold later builds to: `npx tsx test/compat/record.ts RELEASE`, where
// RELEASE is a built clone. A failing test is never a reason to record a later build over an earlier one.
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { mkdirSync, writeFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { cleanUp, root } from '../support/processes.ts';
import { commandsOf, settingsOf, typeErrorsOf } from './probe-cli.ts';
import { probeService } from './probe-http.ts';
import { recordData } from './record-data.ts';
import { modelFiles } from './service.ts';

assert(process.argv[2], 'Give the path of a built clone of a release.');
const build = resolve(process.argv[2]);
const commit = execFileSync('git', ['rev-parse', '--short=7', 'HEAD'], {
  cwd: build,
  encoding: 'utf8',
}).trim();
const folder = join(root, 'test/compat', commit);
const save = (name, value) => writeFileSync(join(folder, `${name}.json`), JSON.stringify(value));

/** A field's type or value, or a parent of other fields, already says that it is there. */
const withoutImplied = (facts) =>
  facts.filter(
    (fact) => !facts.some((other) => [': ', '.', '[]'].some((next) => other.startsWith(fact + next))),
  );

try {
  mkdirSync(folder, { recursive: true });
  const files = modelFiles();
  const data = await recordData(build, files);
  const { replies, ...service } = await probeService(build, files);
  for (const route of service.documentedRoutes) {
    assert(
      Object.keys(replies).some((name) => name.replace(/\{\w+\}/g, '{}') === route),
      `Probe ${route}.`,
    );
  }
  assert.equal(await typeErrorsOf(build), '');
  save('files', files);
  save('data', data);
  save('surface', {
    commands: await commandsOf(build),
    settings: settingsOf(build),
    ...service,
    replies: Object.fromEntries(
      Object.entries(replies).map(([name, facts]) => [name, withoutImplied(facts)]),
    ),
  });
  execFileSync('npx', ['biome', 'format', '--write', folder], { cwd: root });
} finally {
  await cleanUp();
}
