// What follows one attempt at a delivery.
import { backoffMs } from './backoff.ts';
import type { WebhookSettings } from './config/webhooks.ts';

const GAP_MS_MAX = 3600_000;
/** Deliveries that failed together spread over this share of their gap. */
const JITTER = 0.25;

export interface AttemptResult {
  /** The receiver's HTTP status, if it answered. */
  status?: number;
  /** Unset if the receiver accepted the delivery. */
  error?: string;
  /** Set when trying again cannot help. */
  permanent?: boolean;
  retryAfterMs?: number;
}

export type NextStep = { state: 'delivered' | 'failed' } | { state: 'pending'; delayMs: number };

export interface History {
  /** This one included. */
  attempts: number;
  sinceFirstMs: number;
}

export function resultOfStatus(status: number, retryAfterMs?: number): AttemptResult {
  if (status >= 200 && status < 300) return { status };
  const answered = `The receiver answered ${status}`;
  if (status === 410) return { status, error: `${answered}, which ends the retries.`, permanent: true };
  const isRedirect = status >= 300 && status < 400;
  return { status, error: `${answered}.${isRedirect ? ' Redirects are not followed.' : ''}`, retryAfterMs };
}

/** `random` is in [0, 1). No gap reaches past the end of `retry_for`, where the last attempt is made. */
export function nextStep(
  result: AttemptResult,
  { attempts, sinceFirstMs }: History,
  settings: Pick<WebhookSettings, 'retry_delay' | 'retry_for'>,
  random: number,
): NextStep {
  if (result.error === undefined) return { state: 'delivered' };
  const leftMs = settings.retry_for - sinceFirstMs;
  if (result.permanent || leftMs <= 0) return { state: 'failed' };
  const gapMs = backoffMs(attempts, settings.retry_delay, Math.max(GAP_MS_MAX, settings.retry_delay));
  const delayMs = Math.max(gapMs, result.retryAfterMs ?? 0) + gapMs * JITTER * random;
  return { state: 'pending', delayMs: Math.ceil(Math.min(delayMs, leftMs)) };
}
