import type { Environment } from '../../core/config/config.ts';
import type { Status } from '../../gateway/openapi/replies.ts';
import { type ClientFlags, withClient } from '../client.ts';
import { printJson } from '../terminal.ts';
import { describeStatus } from './status/describe.ts';

export async function status(
  flags: ClientFlags & { json?: boolean },
  environment: Environment,
): Promise<void> {
  const [url, reply] = await withClient(
    flags,
    environment,
    async (client) => [client.url, await client.read<Status>('/v1/status')] as const,
  );
  if (flags.json) printJson(reply);
  else console.log(describeStatus(url, reply));
}
