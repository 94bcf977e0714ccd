// An upstream as the catalogue holds it.
import type { VendorName } from './vendors/index.ts';

export interface EndpointEntry {
  name: string;
  host: string;
  standby: boolean;
  limits: string[];
  concurrency?: number;
  /** The limits of each model that has its own. */
  models: Record<string, string[]>;
}

export interface UpstreamEntry {
  name: string;
  /** As configured, such as "20/s". */
  limits: string[];
  concurrency?: number;
  /** Both are unset if an earlier release published it. */
  vendor?: VendorName;
  allow?: string[];
  endpoints?: EndpointEntry[];
}
