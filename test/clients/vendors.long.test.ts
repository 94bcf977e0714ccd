// Vendors' own clients, unmodified, through the relay to strict mocks.
import { join } from 'node:path';
import { beforeAll, expect, test } from 'vitest';
import { statusOf } from '../relay/support.ts';
import { root, until } from '../support/processes.ts';
import { pythonWith } from '../support/python.ts';
import { startSluice } from '../support/sluice.ts';
import { startUpstream } from '../support/upstream.ts';
import { REGION, startAws } from '../support/vendors/aws.ts';
import { mockVendors, startVendor } from '../support/vendors/index.ts';
import { npmPackage, run } from './support.ts';

const PYTHON_CLIENTS = [
  'openai==3.76.1',
  'anthropic==2.25.0',
  'google-genai==3.12.0',
  'boto3==1.45.8',
  'pytest==9.2.0',
];
const apiKey = 'app-secret';
const messages = [{ role: 'user', content: 'Hi' }];
const mocks = {};
let sluice, python, openGate;

/** Until `openGate`, every mock holds back the end of a stream. */
function shutGate() {
  const opened = new Promise((resolve) => {
    openGate = resolve;
  });
  for (const mock of Object.values(mocks)) (mock.account ?? mock).holdStream = opened;
}

async function drain(open, textOf) {
  shutGate();
  let text = '';
  for await (const chunk of await open()) {
    text += textOf(chunk) ?? '';
    if (text) openGate();
  }
  return text;
}

beforeAll(async () => {
  python = await pythonWith(...PYTHON_CLIENTS);
  for (const name of Object.keys(mockVendors)) mocks[name] = await startVendor(name);
  for (const name of ['sagemaker', 'bedrock'])
    mocks[name] = await startAws(name, { OURS: { secret: 'ours' } });
  const upstreams = Object.fromEntries(Object.entries(mocks).map(([name, { settings }]) => [name, settings]));
  upstreams.anthropic.limits = ['8000 output tokens/min'];
  const env = {
    AWS_ACCESS_KEY_ID: 'OURS',
    AWS_SECRET_ACCESS_KEY: 'ours',
    AWS_SESSION_TOKEN: '',
    AWS_PROFILE: '',
  };
  const config = { upstreams, keys: { app: { secret: apiKey, admin: true } } };
  sluice = await startSluice('serve', { config, env });
});

test('the Python clients of OpenAI, Azure, Anthropic, Google and AWS', async () => {
  const gate = await startUpstream({
    answer({ url }, response) {
      url === '/open' ? openGate() : shutGate();
      response.end();
    },
  });
  const env = { SERVICE: JSON.stringify({ url: sluice.url, gate: gate.url }), PYTHONDONTWRITEBYTECODE: '1' };
  const file = join(root, 'test/clients/python/test_vendors.py');
  const report = await run(python, ['-m', 'pytest', '-q', '--tb=short', '-p', 'no:cacheprovider', file], {
    env,
  });
  expect(report).toMatch(/\b10 passed/);
  const signers = [...mocks.sagemaker.calls, ...mocks.bedrock.calls].map(({ signedBy }) => signedBy);
  expect(signers).toEqual(Array(7).fill('OURS'));
  await until(async () => (await statusOf(sluice.as(apiKey), 'bedrock')).tokens === 50, "Bedrock's usage");
});

test("the AWS mock agrees with boto3's own signatures, right and wrong", async () => {
  const direct = `
import boto3, sys
boto3.client("bedrock-runtime", "${REGION}", endpoint_url="${mocks.bedrock.url}", aws_access_key_id="OURS",
    aws_secret_access_key=sys.argv[1]).invoke_model(modelId="arn:aws:a/b-v1:0", body="{}")`;
  await run(python, ['-c', direct, 'ours']);
  await expect(run(python, ['-c', direct, 'theirs'])).rejects.toThrow('InvalidSignatureException');
});

test.each(['openai', 'azure'])('openai for JavaScript, to %s', async (vendor) => {
  const { OpenAI, AzureOpenAI } = await import('openai');
  const url = `${sluice.url}/relay/${vendor}`;
  const { chat } =
    vendor === 'azure'
      ? new AzureOpenAI({ endpoint: url, apiKey, apiVersion: '2024-10-21' })
      : new OpenAI({ baseURL: `${url}/v1`, apiKey });
  const call = { model: 'm', messages };
  expect((await chat.completions.create(call)).choices[0].message.content).toBe('Hello there');
  const open = () => chat.completions.create({ ...call, stream: true });
  expect(await drain(open, ({ choices }) => choices[0].delta.content)).toBe('Hello there');
});

test('@anthropic-ai/sdk', async () => {
  const { Anthropic } = await npmPackage('@anthropic-ai/sdk', '1.25.0');
  const client = new Anthropic({ baseURL: `${sluice.url}/relay/anthropic`, apiKey });
  const call = { model: 'm', max_tokens: 16_000, messages };
  expect((await client.messages.create(call)).content[0].text).toBe('Hello there');
  const open = () => client.messages.stream(call);
  expect(await drain(open, ({ delta }) => delta?.text)).toBe('Hello there');
});

test('@google/genai', async () => {
  const { GoogleGenAI } = await npmPackage('@google/genai', '2.31.0');
  const { models } = new GoogleGenAI({ apiKey, httpOptions: { baseUrl: `${sluice.url}/relay/gemini` } });
  const call = { model: 'm', contents: 'Hi' };
  expect((await models.generateContent(call)).text).toBe('Hello there');
  const open = () => models.generateContentStream(call);
  expect(await drain(open, ({ text }) => text)).toBe('Hello there');
});
