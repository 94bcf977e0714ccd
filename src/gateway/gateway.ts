import type { Context } from 'hono';
import type { Config } from '../core/config/config.ts';
import type { JobStore } from '../core/job-store.ts';
import type { Log } from '../core/log.ts';
import type { Tracer } from '../core/tracing.ts';
import type { UploadBudget } from '../core/upload-budget.ts';
import type { RunStep } from './submit/context.ts';

/** What a runtime does in its own way. web-platform.ts has the standard one. */
export interface Platform {
  /** For a body whose `Content-Length` is small. */
  readSmallBody(c: Context): Promise<Uint8Array>;
  /** Takes from the connection no faster than it is iterated. */
  bodyChunks(c: Context): AsyncIterable<Uint8Array>;
  uploadBudget(maxBytes: number): UploadBudget;
  runStep: RunStep;
  /** Calls `listener` if the caller disconnects before the reply, or already has. */
  onHangUp(c: Context, listener: () => void): void;
}

export type DashboardFile = 'index.html' | 'app.client.js' | 'app.client.css';

/** Everything that a route may use. The entry points put it together. */
export interface Gateway {
  /** Its `keys` change with a reload. */
  readonly config: Config;
  log: Log;
  tracer?: Tracer;
  platform: Platform;
  /** On Cloudflare a connection ends with its request, so each request has a store of its own. */
  store(c: Context): JobStore;
  readDashboardFile(name: DashboardFile): string | Promise<string>;
  /** True once it has been told to stop. */
  isDraining(): boolean;
  /** Reads `[keys]` again, where settings can change under a running gateway. */
  reloadKeys?(): void;
}
