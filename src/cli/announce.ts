// What `serve` and `worker` tell the person who started them. The log goes to standard error.
import type { Host } from '../../workers/supervisor/host.ts';
import { canServe } from '../core/catalogue.ts';
import type { Publication } from '../queue/catalogue/host-registry.ts';

export function describeSlices({ slices, models }: Host): string[] {
  return (models.size > 0 ? slices : []).map(({ index, cores, threads, pinned, devices, deviceEnv }) => {
    const parts = [
      pinned && `${cores.length === 1 ? 'core' : 'cores'} ${cores.join(',')}`,
      (!pinned || threads !== cores.length) && `${threads} ${threads === 1 ? 'thread' : 'threads'}`,
      devices.length > 0 && `${deviceEnv}=${devices.join(',')}`,
    ];
    return `  slice ${index}: ${parts.filter(Boolean).join(', ')}`;
  });
}

/** A line for each model when its standing changes. Swaps in and out of a slice are routine, and get none. */
export function announceModels(print: (line: string) => void): (publication: Publication) => void {
  const said = new Map<string, string>();
  return ({ host, models }) => {
    for (const { name, task, version, facts } of models) {
      const { state = 'loading', error } = host.models[name] ?? {};
      if (state === 'loading' && said.has(name)) continue;
      const standing = canServe(state)
        ? `${facts ? 'ready' : 'not loaded yet'} (${task}, version ${version.slice(0, 12)})`
        : state;
      const reason = error && (canServe(state) ? `, not updated: ${error}` : `: ${error}`);
      const line = `  ${name}: ${standing}${reason ?? ''}`;
      if (said.get(name) !== line) print(line);
      said.set(name, line);
    }
  };
}
