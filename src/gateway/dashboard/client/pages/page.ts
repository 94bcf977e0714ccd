import type { Status } from '../../../openapi/replies.ts';
import type { Query } from '../location.ts';

export interface PageProps {
  status: Status;
  /** What follows the section in the address: a model's name, or a job's id. */
  name: string;
  query: Query;
  /** Reads the status again at once. */
  onChange(): void;
}
