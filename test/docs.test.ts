import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect, it } from 'vitest';
import { settingsReference } from '../scripts/settings-reference.ts';
import { errorCodes } from '../src/core/errors.ts';
import { root } from './support/processes.ts';

const read = (file) => readFileSync(join(root, file), 'utf8');
const pages = readdirSync(join(root, 'docs')).flatMap((file) => (file.endsWith('.md') ? `docs/${file}` : []));

it('has a settings reference that matches the schema (npm run docs)', () => {
  expect(read('docs/reference.md')).toBe(settingsReference());
});

it('lists every error code', () => {
  expect(errorCodes.filter((code) => !read('docs/api.md').includes(`\`${code}\``))).toEqual([]);
});

it('links to every page from the README', () => {
  expect(pages.filter((page) => !read('README.md').includes(`(${page})`))).toEqual([]);
});

it.each(['README.md', 'CONTRIBUTING.md', ...pages])('has no broken link in %s', (page) => {
  const anchorsOf = (file) =>
    [...read(file).matchAll(/^#+ (.+)$/gm)].map(([, title]) =>
      title
        .toLowerCase()
        .replace(/[^\w -]/g, '')
        .replaceAll(' ', '-'),
    );
  const prose = read(page).replace(/```.*?```/gs, '');
  const broken = [...prose.matchAll(/\]\((?!https?:)([^)#]*)#?([^)]*)\)/g)].filter(([, path, anchor]) => {
    const file = path ? join(dirname(page), path) : page;
    return !existsSync(join(root, file)) || (anchor && !anchorsOf(file).includes(anchor));
  });
  expect(broken.map(([link]) => link)).toEqual([]);
});
