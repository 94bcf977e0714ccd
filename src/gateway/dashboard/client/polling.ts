import { useEffect, useState } from 'preact/hooks';
import { call } from './api.ts';

export interface Polled<T> {
  /** The last reply for this path, which an error leaves in place. */
  data?: T;
  error?: Error;
  refresh(): void;
}

/** Reads `path` now, and again `everyMs` after each reply for as long as the tab is in view. */
export function usePolled<T>(path: string, everyMs: number | ((data?: T) => number) = 1000): Polled<T> {
  const [latest, setLatest] = useState<{ path: string; data?: T; error?: Error }>({ path });
  const [round, setRound] = useState(0);

  useEffect(() => {
    let isActive = true;
    let timer: number | undefined;
    async function poll(): Promise<void> {
      const outcome: { data?: T; error?: Error } = await call<T>(path).then(
        (data) => ({ data }),
        (error) => ({ error }),
      );
      if (!isActive) return;
      setLatest((last) => ({ path, data: last.path === path ? last.data : undefined, ...outcome }));
      timer = setTimeout(pollInView, typeof everyMs === 'number' ? everyMs : everyMs(outcome.data));
    }
    function pollInView(): void {
      if (document.hidden) document.addEventListener('visibilitychange', poll, { once: true });
      else poll();
    }
    poll();
    return () => {
      isActive = false;
      clearTimeout(timer);
      document.removeEventListener('visibilitychange', poll);
    };
  }, [path, round]);

  return { ...(latest.path === path && latest), refresh: () => setRound((last) => last + 1) };
}
