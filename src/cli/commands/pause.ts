import type { Environment } from '../../core/config/config.ts';
import { SetupError } from '../../core/errors.ts';
import { counted, quote, suggest } from '../../core/text.ts';
import type { PauseOutcome } from '../../gateway/openapi/job-replies.ts';
import type { Status } from '../../gateway/openapi/replies.ts';
import { type ClientFlags, withClient } from '../client.ts';
import { printable, printJson } from '../terminal.ts';

type Flags = ClientFlags & { json?: boolean; model?: boolean; upstream?: boolean };

export function setPaused(
  action: 'pause' | 'resume',
  name: string,
  flags: Flags,
  environment: Environment,
): Promise<void> {
  return withClient(flags, environment, async (client) => {
    const status = await client.read<Status>('/v1/status');
    const kinds = (['model', 'upstream'] as const).filter(
      (kind) => flags[kind] ?? !(flags.model || flags.upstream),
    );
    const known = kinds.flatMap((kind) =>
      status[`${kind}s`].map(({ name, queued }) => ({ kind, name, queued })),
    );
    const [found, another] = known.filter((each) => each.name === name);
    if (!found) {
      const names = known.map((each) => each.name);
      throw new SetupError(
        printable(`There is no ${kinds.join(' or ')} ${quote(name)}. ${suggest(name, names)}`),
      );
    }
    if (another)
      throw new SetupError(`Both a model and an upstream are called ${name}. Add --model or --upstream.`);
    const outcome = await client.read<PauseOutcome>(`/v1/admin/${found.kind}s/${name}/${action}`, '');
    if (flags.json) return printJson(outcome);
    const subject = `the ${found.kind} ${name}, with ${counted(found.queued, 'job')} waiting`;
    console.log(
      outcome.paused ? `Paused ${subject}. \`sluice resume ${name}\` ends the pause.` : `Resumed ${subject}.`,
    );
  });
}
