// Signing secrets for those who configured none, kept so that receivers can rely on them.
import { randomBytes } from 'node:crypto';
import { existsSync, renameSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { stringify } from 'smol-toml';
import { z } from 'zod';
import type { Config } from '../../core/config/config.ts';
import { ANONYMOUS } from '../../core/config/keys.ts';
import { tomlLayer } from '../../core/config/layers.ts';
import { webhookSecrets } from '../../core/config/webhooks.ts';
import { messageOf, SetupError } from '../../core/errors.ts';
import type { Log } from '../../core/log.ts';
import { makeDataDir } from '../../storage/data-dir.ts';
import { readText } from './read-text.ts';

function readKept(file: string): Map<string, string[]> {
  if (!existsSync(file)) return new Map();
  const kept = z.record(z.string(), webhookSecrets.min(1)).safeParse(tomlLayer(file, readText(file)).values);
  if (kept.success) return new Map(Object.entries(kept.data));
  throw new SetupError(`${file}: expected lines like NAME = ["whsec_…"]. Delete it to get new secrets.`);
}

function keep(file: string, secrets: Map<string, string[]>): void {
  makeDataDir(dirname(file));
  const draft = `${file}.${process.pid}`;
  writeFileSync(draft, stringify(Object.fromEntries(secrets)), { mode: 0o600, flush: true });
  renameSync(draft, file);
}

/** `file` is set when any secret in the result was generated. */
export function withWebhookSecrets(config: Config, log: Log): { config: Config; file?: string } {
  const keys = Object.entries(config.keys);
  const lacking = keys.filter(([, key]) => key.webhook_secrets.length === 0).map(([name]) => name);
  if (keys.length === 0 && config.webhooks.secrets.length === 0) lacking.push(ANONYMOUS);
  if (lacking.length === 0) return { config };

  const file = join(config.redis.data_dir, 'webhook-secrets.toml');
  const kept = readKept(file);
  const missing = lacking.filter((name) => !kept.has(name));
  for (const name of missing) kept.set(name, [`whsec_${randomBytes(32).toString('base64')}`]);
  try {
    if (missing.length > 0) keep(file, kept);
  } catch (error) {
    // A read-only container with its own Redis needs the data folder for nothing else.
    log.warn({}, `Webhooks are refused wherever no signing secret is configured. ${messageOf(error)}`);
    return { config };
  }

  const secretsOf = (name: string, own: string[]) => (lacking.includes(name) && kept.get(name)) || own;
  const signing = keys.map(([name, key]) => [
    name,
    { ...key, webhook_secrets: secretsOf(name, key.webhook_secrets) },
  ]);
  const webhooks = { ...config.webhooks, secrets: secretsOf(ANONYMOUS, config.webhooks.secrets) };
  return { config: { ...config, keys: Object.fromEntries(signing), webhooks }, file };
}
