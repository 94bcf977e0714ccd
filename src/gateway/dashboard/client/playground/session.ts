// Each model's draft and latest run. They outlive a change of model or page, and a reload.
import { useEffect, useState } from 'preact/hooks';
import type { Prediction } from '../../../openapi/replies.ts';

export interface Session {
  /** The input as JSON text, once it has been edited or run. Until then the model's example stands in. */
  draft?: string;
  mode?: 'fields' | 'json';
  predictionId?: string;
  /** The rest is not stored. */
  prediction?: Prediction;
  streamed?: { text: string; chunks: number };
  isRunning?: boolean;
  /** Why there is no result, or none yet. */
  problem?: string;
}

/** A tab may store about 5 MB. A longer draft, such as a photograph, lasts until the page is reloaded. */
const STORED_LENGTH_MAX = 200_000;

const sessions = new Map<string, Session>();
const changes = new EventTarget();
const itemOf = (model: string) => `sluice-playground-${model}`;

export const sessionOf = (model: string): Session =>
  sessions.get(model) ?? JSON.parse(sessionStorage.getItem(itemOf(model)) ?? '{}');

export function updateSession(model: string, change: Session): void {
  const session = { ...sessionOf(model), ...change };
  sessions.set(model, session);
  changes.dispatchEvent(new Event('change'));
  const { draft, mode, predictionId } = session;
  const stored = { draft: draft && draft.length > STORED_LENGTH_MAX ? undefined : draft, mode, predictionId };
  sessionStorage.setItem(itemOf(model), JSON.stringify(stored));
}

export function useSession(model: string): Session {
  const [, setRevision] = useState(0);
  useEffect(() => {
    const update = () => setRevision((last) => last + 1);
    update();
    changes.addEventListener('change', update);
    return () => changes.removeEventListener('change', update);
  }, []);
  return sessionOf(model);
}
