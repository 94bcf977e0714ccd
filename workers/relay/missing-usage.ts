import type { Log } from '../../src/core/log.ts';

/** Says once that a token limit is running on estimates, which nothing else would show. */
export function warnerOfMissingUsage(upstream: string, log: Log): () => void {
  let hasWarned = false;
  return () => {
    if (hasWarned) return;
    hasWarned = true;
    log.warn(
      { upstream },
      `A reply from ${upstream} stated no usage, so its token limits count an estimate, which may be far off. ` +
        'Ask for usage (for a chat stream, with stream_options.include_usage), or send a Sluice-Tokens header.',
    );
  };
}
