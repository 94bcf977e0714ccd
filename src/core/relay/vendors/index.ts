// The vendors whose rules Sluice knows. To add one, write its `Vendor` and list it here.
import { type Limit, parseLimits } from '../pacing.ts';
import { anthropic } from './anthropic.ts';
import { aws } from './aws.ts';
import { azure } from './azure.ts';
import { gemini } from './gemini.ts';
import { generic } from './generic.ts';
import { github } from './github.ts';
import { openai } from './openai.ts';

export const vendors = { openai, azure, anthropic, gemini, github, aws, generic };
export type VendorName = keyof typeof vendors;
export const vendorNames = Object.keys(vendors) as VendorName[];

export function vendorNameOf(settings: { url: string; vendor?: VendorName; aws?: object }): VendorName {
  const { hostname } = new URL(settings.url);
  const byHost = vendorNames.find((name) => vendors[name].hosts?.test(hostname));
  return settings.vendor ?? byHost ?? (settings.aws ? 'aws' : 'generic');
}

/** Configured limits, and the shorter ones by which the vendor enforces them. */
export function enforcedLimits(vendor: VendorName, limits: readonly Limit[]): Limit[] {
  const shorter = limits
    .filter(
      ({ unit, windowMs }) => vendors[vendor].countsBySecond && unit === 'requests' && windowMs === 60_000,
    )
    .map(({ count }) => (count >= 60 ? `${count / 60}/s` : `${count / 6}/10s`));
  return [...limits, ...parseLimits(shorter)];
}
