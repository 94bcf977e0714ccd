// What /v1/usage sends.
import { z } from 'zod';

const day = z.iso.date();
const key = z.string().nullable().describe("The key's name, or null for calls made with no keys configured.");

const usageRow = z
  .object({
    day,
    key,
    target: z.string().describe('`model.NAME` or `upstream.NAME`.'),
    model: z.string().nullable().describe('The local model, or the one that a relayed call named.'),
    calls: z.int().describe('Those that started, however they ended.'),
    failed: z.int().describe("Of those, the failures and the upstream's replies from 400 up."),
    input_tokens: z.int(),
    output_tokens: z.int(),
    estimated_tokens: z.int().describe('For calls whose real usage is not known.'),
    total_tokens: z.int(),
  })
  .meta({ id: 'UsageRow' });

const limitUse = z.object({
  key,
  limit: z.string().describe('As configured.'),
  count: z.int(),
  used: z.int().describe('With what unfinished calls have reserved.'),
  resets_at: z.iso.datetime().nullable().describe('Null for a sliding window.'),
});

export const usage = z
  .object({ from: day, to: day, results: z.array(usageRow), limits: z.array(limitUse) })
  .meta({ id: 'Usage' });
export type UsageReport = z.output<typeof usage>;
