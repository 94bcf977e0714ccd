// What Linux says of a process's memory. Elsewhere every figure is unknown.
import { readKernelFile } from './kernel-file.ts';

/** Zeros once the process has gone. */
export function memoryOf(pid: number | undefined): { now: number; peak: number } {
  const status = readKernelFile(`/proc/${pid}/status`);
  const bytes = (field: RegExp) => Number(field.exec(status)?.[1] ?? 0) * 1024;
  return { now: bytes(/^VmRSS:\s*(\d+)/m), peak: bytes(/^VmHWM:\s*(\d+)/m) };
}

/** With its descendants. A page that they share counts once for each. */
export function treeMemoryOf(pid: number | undefined): ReturnType<typeof memoryOf> {
  const own = memoryOf(pid);
  const children = readKernelFile(`/proc/${pid}/task/${pid}/children`).match(/\d+/g) ?? [];
  const now = children.reduce((sum, child) => sum + treeMemoryOf(Number(child)).now, own.now);
  return { now, peak: Math.max(own.peak, now) };
}

const OOM_KILLS = /^oom_kill (\d+)/m;
let counterFile: string | undefined;

/** The nearest counter: our cgroup's (which a container sees at the root), or else the host's. */
function findCounter(): string {
  const groups = readKernelFile('/proc/self/cgroup');
  const v1 = /^\d+:memory:(.*)$/m.exec(groups)?.[1] ?? '';
  const v2 = /^0::(.*)$/m.exec(groups)?.[1] ?? '';
  const candidates = [
    ...[v2, ''].map((group) => `/sys/fs/cgroup${group}/memory.events`),
    ...[v1, ''].map((group) => `/sys/fs/cgroup/memory${group}/memory.oom_control`),
  ];
  return candidates.find((path) => OOM_KILLS.test(readKernelFile(path))) ?? '/proc/vmstat';
}

/** How many processes the kernel has killed for memory so far. */
export function oomKillCount(): number | undefined {
  counterFile ??= findCounter();
  const count = OOM_KILLS.exec(readKernelFile(counterFile))?.[1];
  return count === undefined ? undefined : Number(count);
}

/** Whether a signal such as SIGSTOP has suspended it. A debugger's stop does not count. */
export const isSuspended = (pid: number | undefined): boolean =>
  /^State:\s*T/m.test(readKernelFile(`/proc/${pid}/status`));
