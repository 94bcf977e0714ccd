import { homedir } from 'node:os';
import { join, resolve } from 'node:path';
import type { ModelSettings } from '../../core/config/models.ts';

export function absolute(base: string, path: string): string {
  return /^~(\/|$)/.test(path) ? join(homedir(), path.slice(1)) : resolve(base, path);
}

export const absoluteSource = (base: string, source: string): string =>
  /^(hf:|\w+:\/\/)/.test(source) ? source : absolute(base, source);

export function withAbsolutePaths(base: string, model: ModelSettings): ModelSettings {
  return {
    ...model,
    source: absoluteSource(base, model.source),
    handler: model.handler && absolute(base, model.handler),
    // A bare name is looked up on PATH.
    python: model.python.includes('/') ? absolute(base, model.python) : model.python,
  };
}
