import { z } from 'zod';

export const awsSettings = z.strictObject({
  service: z
    .string()
    .regex(/^[a-z\d-]+$/, 'expected the name that the service signs with, such as "sagemaker" or "bedrock"')
    .refine(
      (name) => !/^(sagemaker|bedrock(-agent)?)-runtime$/.test(name),
      'expected "sagemaker" or "bedrock": their runtime APIs sign under those names',
    ),
  region: z.string().regex(/^[a-z\d-]+$/, 'expected a region, such as "eu-west-1"'),
  profile: z.string().min(1).optional(),
});
export type AwsSettings = z.output<typeof awsSettings>;
