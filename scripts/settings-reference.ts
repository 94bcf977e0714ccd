// The tables that end docs/settings.md, from the schema that validates sluice.toml.
// `npm run docs` writes them; a test checks them.
import { readFileSync, writeFileSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { z } from 'zod';
import { configSchema } from '../src/core/config/config.ts';

type Schema = z.core.JSONSchema.JSONSchema;

const PAGE = new URL('../docs/settings.md', import.meta.url);
const MARKER = "<!-- `npm run docs` writes the rest of this page from the settings' schema. -->";

const asSchema = (schema: unknown): Schema =>
  typeof schema === 'object' && schema !== null ? (schema as Schema) : {};

function defaultOf(setting: Schema, isRequired: boolean): string {
  const text = JSON.stringify(setting.default);
  if (isRequired) return 'required';
  return text === undefined || text === '[]' || text === '{}' ? '' : `\`${text}\``;
}

function table(heading: string, settings: [string, unknown][], required: string[] = []): string {
  const rows = settings.map(([key, value]) => {
    const setting = asSchema(value);
    if (!setting.description) throw new Error(`${key} in ${heading} has no description.`);
    const choices = setting.enum
      ? ` One of ${setting.enum.map((choice) => `\`${choice}\``).join(', ')}.`
      : '';
    return `| \`${key}\` | ${defaultOf(setting, required.includes(key))} | ${setting.description}${choices} |`;
  });
  return [`### ${heading}`, '', '| Key | Default | Meaning |', '|---|---|---|', ...rows].join('\n');
}

/** The settings page, with its prose as it is and its tables up to date. */
export function settingsPage(): string {
  const [prose, tables] = readFileSync(PAGE, 'utf8').split(MARKER);
  if (tables === undefined) throw new Error(`docs/settings.md must contain the line ${MARKER}`);
  const { properties = {} } = z.toJSONSchema(configSchema, { io: 'input', unrepresentable: 'any' });
  const entries = Object.entries(properties);
  const isSection = ([, value]: [string, unknown]) => asSchema(value).type === 'object';
  const sections = entries.filter(isSection).map(([name, value]) => {
    const section = asSchema(value);
    const { properties: keys = {}, required } = section.properties
      ? section
      : asSchema(section.additionalProperties);
    const path = section.properties ? name : `${name}.NAME`;
    const lists = Object.entries(keys).flatMap(([key, setting]) => {
      const { properties, required } = asSchema(asSchema(setting).items);
      return properties ? table(`\`[[${path}.${key}]]\``, Object.entries(properties), required) : [];
    });
    return [table(`\`[${path}]\``, Object.entries(keys), required), ...lists].join('\n\n');
  });
  const topLevel = table(
    'Top level',
    entries.filter((entry) => !isSection(entry)),
  );
  return `${[prose + MARKER, topLevel, ...sections].join('\n\n')}\n`;
}

if (process.argv[1] === fileURLToPath(import.meta.url)) {
  writeFileSync(PAGE, settingsPage());
}
