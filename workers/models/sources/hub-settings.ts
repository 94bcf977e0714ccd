// The hub's own conventions for names and environment variables, so that one cache serves every client.
import { existsSync, readFileSync } from 'node:fs';
import { homedir } from 'node:os';
import { join, resolve } from 'node:path';
import type { Environment } from '../../../src/core/config/config.ts';
import { SetupError } from '../../../src/core/errors.ts';

export interface Repository {
  /** `owner/repo`. */
  id: string;
  revision: string;
}

export interface HubSettings {
  endpoint: string;
  token: string | undefined;
  cache: string;
  /** The variable that forbids requests, if one does. */
  offline: string | false;
  /** The longest silence within a request. */
  timeoutMs: number;
  /** How long a start waits to hear of a newer commit, when the cache could serve. */
  checkMs: number;
  proxy: { httpProxy: string; httpsProxy: string; noProxy: string };
}

const TIMEOUT_SECONDS = { usual: 30, max: 3600 };
const CHECK_SECONDS = { usual: 2, max: 30 };

/** No part may lead out of the folder that it is joined to. */
export const isSafePath = (path: string): boolean =>
  path.split('/').every((part) => !/^\.{0,2}$|[\\\0]/.test(part));

export function parseRepository(text: string): Repository | undefined {
  const [, id, revision = 'main'] = /^(\w[\w.-]*(?:\/\w[\w.-]*)?)(?:@([\w./+-]+))?$/.exec(text) ?? [];
  return id && isSafePath(revision) ? { id, revision } : undefined;
}

function readToken(environment: Environment, home: string): string | undefined {
  const path = environment.HF_TOKEN_PATH || join(home, 'token');
  const token = (
    environment.HF_TOKEN ||
    environment.HUGGING_FACE_HUB_TOKEN ||
    (existsSync(path) ? readFileSync(path, 'utf8') : '')
  ).trim();
  // Checked here because an HTTP client would quote the bad header in its error.
  if (/[^!-~]/.test(token)) throw new SetupError('HF_TOKEN has characters that no token has. Copy it again.');
  return token || undefined;
}

function readEndpoint(text: string): string {
  const url = URL.canParse(text) ? new URL(text) : undefined;
  if (!url || !/^https?:$/.test(url.protocol) || url.username || url.password) {
    throw new SetupError('HF_ENDPOINT must be an http or https URL, with any credentials in HF_TOKEN.');
  }
  return url.href.replace(/\/+$/, '');
}

function readMs(seconds: string | undefined, { usual, max }: { usual: number; max: number }): number {
  return Math.ceil(1000 * (Number(seconds) > 0 ? Math.min(Number(seconds), max) : usual));
}

export function readHubSettings(environment: Environment): HubSettings {
  const userHome = environment.HOME || homedir();
  const expand = (path: string) => resolve(path.replace(/^~(?=\/|$)/, () => userHome));
  const either = (name: string) => environment[name.toLowerCase()] || environment[name] || '';
  const home = expand(environment.HF_HOME || join(environment.XDG_CACHE_HOME || '~/.cache', 'huggingface'));
  const offlineVariable = environment.HF_HUB_OFFLINE ? 'HF_HUB_OFFLINE' : 'TRANSFORMERS_OFFLINE';
  return {
    endpoint: readEndpoint(environment.HF_ENDPOINT || 'https://huggingface.co'),
    token: readToken(environment, home),
    cache: expand(environment.HF_HUB_CACHE || environment.HUGGINGFACE_HUB_CACHE || join(home, 'hub')),
    offline: /^(1|on|yes|true)$/i.test(environment[offlineVariable] ?? '') && offlineVariable,
    timeoutMs: readMs(environment.HF_HUB_DOWNLOAD_TIMEOUT, TIMEOUT_SECONDS),
    checkMs: readMs(environment.HF_HUB_ETAG_TIMEOUT, CHECK_SECONDS),
    proxy: {
      httpProxy: either('HTTP_PROXY'),
      httpsProxy: either('HTTPS_PROXY'),
      noProxy: either('NO_PROXY'),
    },
  };
}
