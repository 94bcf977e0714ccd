// Any other host: reserve the most that a call may use, and correct that by what its reply reports.
import { amount, costOf, outputAllowed } from '../tokens.ts';
import { anthropic } from './anthropic.ts';
import { openai } from './openai.ts';
import type { Vendor } from './vendor.ts';

export const generic: Vendor = {
  assess: ({ json, model, input }) => ({
    model,
    cost: costOf(input, outputAllowed(json) * (amount(json.n) || 1)),
  }),

  charge: ({ reserved, usage }) => (usage ? costOf(usage.input, usage.output) : reserved),

  // Proxies and look-alike APIs pass on these vendors' 429s. Their headers may count in another way.
  refusalOf(reply) {
    if (reply.status !== 429) return undefined;
    const bodyAlone = { ...reply, headers: [] };
    return anthropic.refusalOf(bodyAlone) ?? openai.refusalOf(bodyAlone);
  },

  links: ['link'],
};
