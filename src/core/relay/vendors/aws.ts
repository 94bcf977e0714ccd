// Bedrock and SageMaker, by their service models and the retry rules of AWS's own client:
// https://github.com/boto/botocore
import { memberOf } from '../../json.ts';
import { headerOf } from '../headers.ts';
import { amount, costOf } from '../tokens.ts';
import { generic } from './generic.ts';
import { BAD_CREDENTIALS, rateLimited, refused, textAt, type Vendor } from './vendor.ts';

/** A Bedrock model may be an ARN, with "/" in it. */
const named =
  /\/(?:model\/(.+)\/(?:invoke|converse|count-tokens)|endpoints\/([^/]+)\/[\w-]*invocations)[\w-]*$/;
const throttled = /Throttl|TooManyRequests|RequestLimitExceeded|ThroughputExceeded|SlowDown/;
const unsigned =
  /^(ExpiredToken|UnrecognizedClient|InvalidClientTokenId|InvalidSignature|SignatureDoesNotMatch)/;

export const aws: Vendor = {
  ...generic,
  hosts: /\.(amazonaws\.com(\.cn)?|api\.aws)$/,

  assess(call) {
    const [, bedrock, sagemaker] = named.exec(call.path) ?? [];
    const model = bedrock ?? sagemaker ?? call.model;
    if (call.path.endsWith('/count-tokens')) return { model, quota: 'count-tokens', cost: costOf(0, 0) };
    const maxTokens = amount(memberOf(call.json.inferenceConfig, 'maxTokens'));
    return {
      model,
      cost: maxTokens === undefined ? generic.assess(call).cost : costOf(call.input, maxTokens),
    };
  },

  // Throttling is often a 400.
  refusalOf({ status, headers, json }) {
    const type = (headerOf(headers, 'x-amzn-errortype') ?? textAt(json, '__type')).replace(/^[\w.]*#/, '');
    if (status < 400) return undefined;
    if (throttled.test(type)) return rateLimited();
    if (/^ServiceQuotaExceeded/.test(type)) return refused('quota', 'a service quota is spent');
    return unsigned.test(type) ? BAD_CREDENTIALS : undefined;
  },
};
