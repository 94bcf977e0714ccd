import type { Environment } from '../../core/config/config.ts';
import { stringifyJson } from '../../core/json.ts';
import type { Status } from '../../gateway/openapi/replies.ts';
import { type ClientFlags, connect } from '../client.ts';
import { printable } from '../terminal.ts';
import { describeStatus } from './status/describe.ts';

export async function status(
  flags: ClientFlags & { json?: boolean },
  environment: Environment,
): Promise<void> {
  const client = connect(flags, environment);
  const reply = await client.read<Status>('/v1/status').finally(() => client.close());
  // The escapes of `printable` are JSON's own.
  console.log(flags.json ? printable(stringifyJson(reply)) : describeStatus(client.url, reply));
}
