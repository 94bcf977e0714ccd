// The files beside a lone script that its code or its options name, since its answers may depend on them.
import { readFileSync, statSync } from 'node:fs';
import { dirname, relative, resolve } from 'node:path';

const quoted = /(["'`])([\w.][\w ./-]{0,200})\1/g;
const pythonImport = /^[ \t]*(?:from|import)[ \t]+([\w.]+)/gm;
const codeFile = /\.(py|m?[jt]s)$/;
const FILES_MAX = 1000;

function isFile(path: string): boolean {
  try {
    return statSync(path).isFile();
  } catch {
    return false;
  }
}

function namesIn(text: string): string[] {
  const literals = [...text.matchAll(quoted)].map(([, , name = '']) => name);
  const modules = [...text.matchAll(pythonImport)].map(([, name = '']) => name.replaceAll('.', '/'));
  return [
    ...literals.flatMap((name) => (name.startsWith('./') ? [name, `${name}.ts`, `${name}.js`] : name)),
    ...modules.flatMap((name) => [`${name}.py`, `${name}/__init__.py`]),
  ];
}

/** Sorted paths, within the script's folder. The code files among them are searched too. */
export function findMentionedFiles(script: string, optionsText: string): string[] {
  const root = dirname(script);
  const found = new Set([script]);
  function add(folder: string, text: string): void {
    for (const path of namesIn(text).map((name) => resolve(folder, name))) {
      // Hidden files, such as .env, hold what differs between hosts.
      if (found.size < FILES_MAX && !/(^|\/)\./.test(relative(root, path)) && isFile(path)) found.add(path);
    }
  }
  add(root, optionsText);
  for (const file of found) if (codeFile.test(file)) add(dirname(file), readFileSync(file, 'utf8'));
  return [...found].slice(1).sort();
}
