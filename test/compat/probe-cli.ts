// A build's commands, settings and handler types, as a user finds them.
import { mkdirSync, readdirSync, readFileSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { folderWith, launch, root } from '../support/processes.ts';
import { printedBy, run } from './support.ts';

function factsOfHelp(help) {
  const usage = /^Usage: .*\[options\](.*)/.exec(help)[1];
  const facts = usage
    .split(' ')
    .filter(Boolean)
    .map((argument, index) => `argument ${index} ${argument.replace(/\w+/, 'X')}`);
  for (const entry of help.split(/\n(?= {2}-)/).slice(1)) {
    const text = entry.split('\n\n')[0].replace(/\s+/g, ' ');
    const [, short, flag, value] = /^ (?:(-\w), )?(--[\w-]+)( <)?/.exec(text);
    facts.push(value ? `${flag} VALUE` : flag);
    if (short) facts.push(`${flag} is ${short}`);
    const choices = /\(choices: (.*?)\)/.exec(text)?.[1].match(/"[^"]+"/g) ?? [];
    facts.push(...choices.map((choice) => `${flag} takes ${choice}`));
    // Other defaults are prose.
    const initial = /\(default: (\d[\w.]*)\)/.exec(text)?.[1];
    if (initial) facts.push(`${flag} defaults to ${initial}`);
  }
  return facts;
}

/** Arguments and flags by command. */
export async function commandsOf(build) {
  const help = await printedBy(run(build, ['--help']));
  const commands = { sluice: factsOfHelp(help) };
  for (const [, name] of help.split('Commands:')[1].matchAll(/^ {2}(\w+) \[options\]/gm)) {
    commands[name] = factsOfHelp(await printedBy(run(build, [name, '--help'])));
  }
  return commands;
}

/**
 * `{path: {default, choices}}`. The program never prints its defaults, so this reads the reference that
 * is generated from its schema, which test/docs.test.ts keeps current.
 */
export function settingsOf(build) {
  const pages = readdirSync(join(build, 'docs'), { recursive: true }).filter((name) => name.endsWith('.md'));
  const text = pages.map((name) => readFileSync(join(build, 'docs', name), 'utf8')).join('\n');
  const settings = {};
  for (const part of text.split(/^#+ /m).filter((each) => each.includes('| Key | Default |'))) {
    const section = /^`\[(.+)\]`/.exec(part)?.[1];
    for (const [, key, initial, meaning] of part.matchAll(/^\| `(\w+)` \| `?(.*?)`? \| (.*)/gm)) {
      const choices = meaning.split('One of ')[1]?.match(/[\w-]+/g);
      settings[section ? `${section}.${key}` : key] = { default: initial, choices };
    }
  }
  return settings;
}

/** What the compiler says of handler-program.ts, in a project that depends on the build. */
export function typeErrorsOf(build) {
  const compilerOptions = { strict: true, noEmit: true, module: 'nodenext', target: 'es2023', types: [] };
  const folder = folderWith({
    'handler.mts': readFileSync(new URL('handler-program.ts', import.meta.url)),
    'tsconfig.json': JSON.stringify({ compilerOptions }),
  });
  mkdirSync(join(folder, 'node_modules'));
  symlinkSync(build, join(folder, 'node_modules/sluice'));
  return printedBy(launch(join(root, 'node_modules/.bin/tsc'), [], { cwd: folder }));
}
