// From TOML text, the environment and flags to one role's checked settings.
import { SetupError } from '../errors.ts';
import { type Config, configSchema, type Environment, type Role } from './config.ts';
import { secretsOf } from './keys.ts';
import { environmentLayers, type Layer, layerOf, mergeTables, tomlLayer } from './layers.ts';
import { expectation, type Problem, problemsOf, spell } from './problems.ts';
import { fromText, isTable, type Path } from './schema-paths.ts';

export interface ParseOptions {
  role: Role;
  environment: Environment;
  /** What errors call the text. */
  file?: string;
  /** They outrank the environment, which outranks the text. */
  flags?: Layer[];
}

const PROBLEMS_SHOWN_MAX = 20;

/** Where a role's variable is unset, `ignored` and `optional` settings are left out and do no harm. */
function needOf(role: Role, [section, key, field]: Path): 'needed' | 'optional' | 'ignored' {
  if (role === 'gateway') {
    if (['models', 'models_dir', 'pipelines', 'upstreams', 'slices'].includes(String(section)))
      return 'ignored';
    if (section === 'keys' && field === 'webhook_secrets') return 'optional';
    if (section === 'webhooks' && key === 'secrets') return 'optional';
  }
  if (role === 'worker') {
    if (section === 'server' && key !== undefined && key !== 'shutdown_grace') return 'optional';
    if (section === 'keys' && field !== undefined && field !== 'webhook_secrets') return 'optional';
  }
  return 'needed';
}

/** `${NAME}`, `${NAME:-fallback}`, or `$${` for the characters themselves. */
const reference = /\$\$\{|\$\{([A-Za-z_]\w*)(?::-([^}]*))?\}/g;

function expandText(text: string, path: Path, environment: Environment, unset: Problem[]): unknown {
  const expanded = text.replace(reference, (_, name?: string, fallback?: string) => {
    if (name === undefined) return '${';
    const found = Object.hasOwn(environment, name) ? environment[name] : undefined;
    // A secret that was put in a variable from a file often keeps the file's last line break.
    const value = String(found ?? '').replace(/[\r\n]+$/, '') || fallback;
    if (value === undefined) unset.push({ path, message: `the variable ${name} is not set, or is empty` });
    return value ?? '';
  });
  return expanded === text ? text : fromText(path, expanded);
}

/** The merged layers as `role` sees them, with references replaced. */
function resolve(layers: Layer[], { role, environment }: ParseOptions, unset: Problem[]): unknown {
  function visit(value: unknown, path: Path, problems: Problem[]): unknown {
    if (typeof value === 'string') {
      return layerOf(layers, path)?.expands ? expandText(value, path, environment, problems) : value;
    }
    if (Array.isArray(value)) return value.map((item, index) => visit(item, [...path, index], problems));
    if (!isTable(value)) return value;

    const entries = Object.entries(value).flatMap(([key, inner]) => {
      const need = needOf(role, [...path, key]);
      if (need === 'ignored') return [];
      const forgiven: Problem[] = [];
      const resolved = visit(inner, [...path, key], need === 'needed' ? problems : forgiven);
      return forgiven.length > 0 ? [] : [[key, resolved]];
    });
    // A worker knows keys by name only, and never holds their secrets.
    const isWorkersKey = role === 'worker' && path[0] === 'keys' && path.length === 2;
    return Object.fromEntries(isWorkersKey ? [...entries, ['secret', 'unused']] : entries);
  }
  return visit(layers.map(({ values }) => values).reduce(mergeTables), [], unset);
}

function sharedSecrets({ keys }: Config): Problem[] {
  const owners = new Map<string, string>();
  return Object.entries(keys).flatMap(([name, key]) => {
    const first = secretsOf(key)
      .map((secret) => owners.get(secret))
      .find(Boolean);
    if (first === undefined) for (const secret of secretsOf(key)) owners.set(secret, name);
    const message = `the same as that of the key "${first}". Give each key its own secret`;
    return first === undefined ? [] : { path: ['keys', name, 'secret'], message };
  });
}

function mixedRoles({ keys }: Config): Problem[] {
  const message = 'an admin can do everything, so a key cannot be both. Remove `admin` or `metrics_only`';
  return Object.entries(keys).flatMap(([name, key]) =>
    key.admin && key.metrics_only ? { path: ['keys', name, 'metrics_only'], message } : [],
  );
}

function refusal(layers: Layer[], problems: Problem[]): SetupError {
  const lines = problems.slice(0, PROBLEMS_SHOWN_MAX).map(({ path, message }) => {
    const stop = /[.?]$/.test(message) ? '' : '.';
    return `${layerOf(layers, path)?.origin}: ${spell(path)}: ${message}${stop}`;
  });
  if (problems.length > lines.length) lines.push(`And ${problems.length - lines.length} more.`);
  return new SetupError(lines.join('\n'));
}

/** Throws a `SetupError` with a line for each mistake. Paths are left as they were written. */
export function parseConfig(tomlText: string, options: ParseOptions): Config {
  const { role, environment, file = 'sluice.toml', flags = [] } = options;
  const layers = [tomlLayer(file, tomlText), ...environmentLayers(environment), ...flags];

  const unset: Problem[] = [];
  const result = configSchema.safeParse(resolve(layers, options, unset), { error: expectation });
  const alreadyNamed = new Set(unset.map(({ path }) => spell(path)));
  const invalid = (result.error?.issues ?? []).flatMap(problemsOf);
  const problems = [...unset, ...invalid.filter(({ path }) => !alreadyNamed.has(spell(path)))];
  if (result.success && role !== 'worker')
    problems.push(...sharedSecrets(result.data), ...mixedRoles(result.data));
  if (!result.success || problems.length > 0) throw refusal(layers, problems);
  return result.data;
}
