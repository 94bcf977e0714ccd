// Signing for AWS, with credentials from each place that deployments keep them. All of those are loopback mocks.
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { folderWith, until } from '../support/processes.ts';
import { startSluice } from '../support/sluice.ts';
import { sendJson, startUpstream } from '../support/upstream.ts';
import { startAws } from '../support/vendors/aws.ts';
import { later, rawCall, statusOf } from './support.ts';

const PATH = '/endpoints/churn/invocations';
const accounts = {
  FIRST: { secret: 'first-secret', token: 'first/session+token=' },
  SECOND: { secret: 'second-secret', token: 'second/session+token=' },
  LASTING: { secret: 'lasting-secret' },
};

/** Nothing of this machine's own AWS set-up applies. */
function serve(upstreams, env, files = {}) {
  const folder = folderWith({ config: '', credentials: '', ...files });
  const isolated = {
    ...Object.fromEntries(Object.keys(process.env).flatMap((name) => (/^AWS_/.test(name) ? [[name]] : []))),
    AWS_EC2_METADATA_DISABLED: 'true',
    AWS_CONFIG_FILE: join(folder, 'config'),
    AWS_SHARED_CREDENTIALS_FILE: join(folder, 'credentials'),
  };
  return startSluice('serve', { folder, config: { upstreams }, env: { ...isolated, ...env } });
}

test.concurrent("the environment's credentials, or a profile's, sign each send as it is made", async () => {
  const mock = await startAws('sagemaker', accounts);
  const { url, aws } = mock.settings;
  const upstreams = {
    plain: { url, aws },
    based: { url: `${url}/a%20base?stage=1`, aws },
    slow: { url, aws, limits: ['1/4s'] },
    other: { aws, endpoints: [{ url, aws: { ...aws, profile: 'other' } }] },
    misplaced: { url, aws: { ...aws, region: 'us-east-1' } },
  };
  const env = {
    AWS_ACCESS_KEY_ID: 'FIRST',
    AWS_SECRET_ACCESS_KEY: accounts.FIRST.secret,
    AWS_SESSION_TOKEN: accounts.FIRST.token,
  };
  const credentials = '[other]\naws_access_key_id = LASTING\naws_secret_access_key = lasting-secret\n';
  const sluice = await serve(upstreams, env, { credentials });

  for (const target of [
    `plain${PATH}`,
    'plain/model/anthropic.claude-v2:1/invoke',
    'plain/model/arn%3Aaws%3Abedrock%3Aeu-west-1%3A1%3Aprofile%2Fa.b-v1%3A0/invoke',
    'plain/100%25/%C3%A9(1)/?b=2&a-b=%2F&a=1+2&a=0&empty&x=a?b',
    `based${PATH}`,
  ]) {
    const body = Buffer.from([0, 255, 1]);
    const headers = { 'x-amzn-sagemaker-custom-attributes': 'two  spaces' };
    expect(await rawCall(sluice, 'POST', `/relay/${target}`, headers, body), target).toMatchObject({
      status: 200,
      body,
    });
  }
  expect((await sluice.get('/relay/plain')).status).toBe(200);

  await sluice.post(`/relay/other${PATH}`, 'x', { 'x-amz-security-token': 'a-callers-own' });
  expect(mock.calls.at(-1).signedBy).toBe('LASTING');

  // AWS quotes the session token when it refuses a signature.
  const refused = await sluice.post(`/relay/misplaced${PATH}`, 'x');
  expect([refused.status, refused.text]).toEqual([403, expect.stringMatching(/x-amz-security-token:\*+\\n/)]);

  mock.throttles = 1;
  expect((await sluice.post(`/relay/plain${PATH}`, 'x')).status).toBe(200);
  await until(async () => (await statusOf(sluice, 'plain')).refusals === 1);

  const queued = await Promise.all([1, 2].map(() => sluice.post(`/relay/slow${PATH}`, 'x', later)));
  await Promise.all(queued.map(({ body }) => sluice.finished(body.id)));
  const [first, second] = mock.calls.slice(-2);
  expect(second.signedAt - first.signedAt).toBeGreaterThanOrEqual(2000);
  expect(sluice.output()).not.toMatch(/first-secret|session\+token/);
});

test.concurrent("a container's role is fetched once, and again before it expires", async () => {
  const mock = await startAws('sagemaker', accounts);
  const agent = await startUpstream({
    answer(_, response) {
      const [id, seconds] = agent.calls.length === 1 ? ['FIRST', 5] : ['SECOND', 3600];
      const { secret, token } = accounts[id];
      const Expiration = new Date(Date.now() + seconds * 1000);
      sendJson(response, 200, { AccessKeyId: id, SecretAccessKey: secret, Token: token, Expiration });
    },
  });
  const env = { AWS_CONTAINER_CREDENTIALS_FULL_URI: agent.url, AWS_CONTAINER_AUTHORIZATION_TOKEN: 'pod' };
  const sluice = await serve({ endpoint: mock.settings }, env);
  const signer = async () => {
    await sluice.post(`/relay/endpoint${PATH}`, 'x');
    return mock.calls.at(-1).signedBy;
  };
  await until(async () => (await signer()) === 'SECOND');
  expect([await signer(), await signer()]).toEqual(['SECOND', 'SECOND']);
  expect(mock.calls.filter(({ signedBy }) => !signedBy)).toEqual([]);
  expect(agent.calls.map(({ headers }) => headers.authorization)).toEqual(['pod', 'pod']);
});

test.concurrent("a service account's token is exchanged for a role, and a refusal is named", async () => {
  const mock = await startAws('sagemaker', accounts);
  const refusal =
    '<ErrorResponse><Error><Code>AccessDenied</Code><Message>Not authorized</Message></Error></ErrorResponse>';
  const sts = await startUpstream({ answer: (_, response) => response.writeHead(403).end(refusal) });
  const env = {
    AWS_ROLE_ARN: 'arn:aws:iam::123456789012:role/sluice',
    AWS_WEB_IDENTITY_TOKEN_FILE: join(folderWith({ token: 'a-jwt' }), 'token'),
    AWS_ENDPOINT_URL: sts.url,
  };
  const sluice = await serve({ endpoint: { ...mock.settings, max_attempts: 1 } }, env);
  const failed = await sluice.post(`/relay/endpoint${PATH}`, 'x');
  expect(failed.body.detail).toContain('no AWS credentials to sign with: Not authorized');

  const { secret, token } = accounts.FIRST;
  sts.answer = (_, response) =>
    response.end(`<AssumeRoleWithWebIdentityResponse><AssumeRoleWithWebIdentityResult><Credentials>
      <AccessKeyId>FIRST</AccessKeyId><SecretAccessKey>${secret}</SecretAccessKey>
      <SessionToken>${token}</SessionToken><Expiration>2099-01-01T00:00:00Z</Expiration>
      </Credentials></AssumeRoleWithWebIdentityResult></AssumeRoleWithWebIdentityResponse>`);
  // AWS's library remembers a refusal for a few seconds.
  await until(async () => (await sluice.post(`/relay/endpoint${PATH}`, 'x')).status === 200);
  expect(String(sts.calls.at(-1).body)).toContain('WebIdentityToken=a-jwt');
  expect(mock.calls.map(({ signedBy }) => signedBy)).toEqual(['FIRST']);
});
