// What a relayed call may do, and what it is expected to cost its key. It is read from the stored form of
// the call, so it holds however that was submitted.
import { SluiceError } from '../../core/errors.ts';
import { type Target, type TokenEstimate, targetName } from '../../core/job.ts';
import { refusalOfModels } from '../../core/keys/named-models.ts';
import { usageModelOf } from '../../core/keys/usage.ts';
import { refusalOfCall } from '../../core/relay/allow.ts';
import { decodeMessage, type UpstreamRequest } from '../../core/relay/message.ts';
import { assessCall } from '../../core/relay/vendors/assess.ts';
import { clip } from '../../core/text.ts';
import { withCatalogue } from './catalogue.ts';
import type { SubmitContext } from './context.ts';

const countsTokens = /[/:](count.?tokens|input_tokens)$/i;

/** A vendor may count less than a call can use, and `Sluice-Tokens` is only the caller's word. */
export function mostTokensOf(call: UpstreamRequest): TokenEstimate {
  if (call.body.length === 0 || countsTokens.test(call.path)) return { input: 0, output: 0 };
  const costs = [call.cost, assessCall('generic', call).cost];
  // At least one, so that a spent budget stops a call whose size cannot be guessed.
  const most = (unit: 'input tokens' | 'output tokens') => Math.max(1, ...costs.map((cost) => cost[unit]));
  return { input: most('input tokens'), output: most('output tokens') };
}

function checkAllowed({ store }: SubmitContext, name: string, call: UpstreamRequest): Promise<void> {
  return withCatalogue(store, ({ upstreams }) => {
    const entry = upstreams.find((upstream) => upstream.name === name);
    const refusal = entry && refusalOfCall(call, entry);
    if (refusal) throw refusal;
  });
}

async function checkModels({ caller, runStep }: SubmitContext, call: UpstreamRequest): Promise<void> {
  const { name, upstreamModels } = caller;
  const refusal = upstreamModels && (await runStep(call.body.length, refusalOfModels, call, upstreamModels));
  if (!refusal) return;
  const bound = `keys.${name}.upstream_models`;
  const allowed = clip(upstreamModels.join(', '), 500) || 'none';
  throw new SluiceError(
    'forbidden',
    `This key may use only some models (${bound}: ${allowed}), and ${refusal}.`,
    {
      field: 'model',
      bound,
    },
  );
}

/** Throws unless the call may be made. One that names no model is taken to use no tokens, unless they are limited. */
export async function reviewRelayed(
  context: SubmitContext,
  target: Target,
  payload: Uint8Array,
): Promise<TokenEstimate | undefined> {
  const call = decodeMessage<UpstreamRequest>(payload);
  await checkAllowed(context, targetName(target), call);
  await checkModels(context, call);

  const model = call.model === undefined ? undefined : usageModelOf(call.model);
  if (context.caller.allowance.limits?.some(({ unit }) => unit !== 'requests'))
    return { model, ...(await context.runStep(call.body.length, mostTokensOf, call)) };
  if (model === undefined) return undefined;
  return { model, input: call.cost['input tokens'], output: call.cost['output tokens'] };
}
