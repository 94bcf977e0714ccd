// AWS Signature Version 4. The libraries are large, so this file is loaded only for an upstream that signs.
import { defaultProvider } from '@aws-sdk/credential-provider-node';
import { Hash } from '@smithy/hash-node';
import { SignatureV4 } from '@smithy/signature-v4';
import type { AwsSettings } from '../../src/core/config/aws.ts';
import { causeOf } from '../../src/core/errors.ts';
import { isOfSignature } from '../../src/core/relay/headers.ts';

export interface Unsigned {
  method: string;
  /** The path and query, as they will be written. */
  target: string;
  headers: Record<string, string>;
  body: Uint8Array;
}

/** `secrets` are what it added that a reply could echo, as AWS does when a signature is wrong. */
export type Sign = (request: Unsigned) => Promise<{ headers: Record<string, string>; secrets: string[] }>;

/** For STS, which otherwise has no time limit. */
const requestHandler = { connectionTimeout: 5000, requestTimeout: 10_000, throwOnRequestTimeout: true };

/** Credentials come from AWS's usual chain, and are renewed before they expire. */
export function signerOf({ service, region, profile }: AwsSettings, base: URL): Sign {
  const provide = defaultProvider({ profile, clientConfig: { region, requestHandler } });
  const sha256 = Hash.bind(null, 'sha256');

  return async ({ method, target, headers, body }) => {
    const credentials = await provide().catch((error) => {
      throw new Error(`there are no AWS credentials to sign with: ${causeOf(error)}`);
    });
    const [path = '', ...rest] = target.split('?');
    const search = new URLSearchParams(rest.join('?'));
    const signer = new SignatureV4({ service, region, credentials, sha256, uriEscapePath: service !== 's3' });
    const signed = await signer.sign({
      method,
      protocol: base.protocol,
      hostname: base.hostname,
      path,
      query: Object.fromEntries([...search.keys()].map((name) => [name, search.getAll(name)])),
      headers: {
        host: base.host,
        ...Object.fromEntries(Object.entries(headers).filter(([name]) => !isOfSignature(name))),
      },
      body,
    });
    return { headers: signed.headers, secrets: credentials.sessionToken ? [credentials.sessionToken] : [] };
  };
}
