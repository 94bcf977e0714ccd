// https://learn.microsoft.com/azure/ai-foundry/openai/how-to/quota
import { amount, costOf, outputAllowed } from '../tokens.ts';
import { openai, runsNoModel } from './openai.ts';
import { rateLimited, type Vendor } from './vendor.ts';

export const azure: Vendor = {
  hosts: /\.(openai|cognitiveservices|services\.ai|api\.cognitive)\.(azure|microsoft)\.(com|us|cn)$/,

  // The prompt and max_tokens are both charged on arrival, to the deployment.
  assess({ path, json, model, input }) {
    const deployment = /\/deployments\/([^/]+)/.exec(path)?.[1];
    if (!deployment && runsNoModel.test(path)) return { model, quota: 'storage', cost: costOf(0, 0) };
    const answers = Math.max(1, amount(json.n) ?? 1, amount(json.best_of) ?? 1);
    return { model: deployment ?? model, cost: costOf(input, outputAllowed(json) * answers) };
  },

  // Nothing is refunded.
  charge({ reserved, usage }) {
    if (!usage) return reserved;
    const tokens = Math.max(reserved.tokens, usage.input + Math.max(usage.output, reserved['output tokens']));
    return { ...costOf(usage.input, usage.output), tokens };
  },

  refusalOf(reply) {
    const asOpenAi = openai.refusalOf(reply);
    const seconds = /retry after (\d{1,9}) second/i.exec(reply.message)?.[1];
    return asOpenAi?.refusal === 'rate_limit' && seconds ? rateLimited(Number(seconds) * 1000) : asOpenAi;
  },

  links: ['link', 'location', 'operation-location'],
  periodsMs: { requests: 10_000, tokens: 60_000 },
  countsBySecond: true,
};
