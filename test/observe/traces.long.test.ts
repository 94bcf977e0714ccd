// Traces, as the OpenTelemetry Collector's own receiver gets them.
import { execFile } from 'node:child_process';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { beforeAll, expect, test } from 'vitest';
import { scripted } from '../pipelines/support.ts';
import { plus } from '../support/graphs.ts';
import { folderWith, freePort, launch, root, until } from '../support/processes.ts';
import { startReceiver } from '../support/receiver.ts';
import { startSluice } from '../support/sluice.ts';
import { startUpstream } from '../support/upstream.ts';

const ports = {};
let collector;
let hooks;
let sluice;

const attributesOf = ({ attributes = [] }) =>
  Object.fromEntries(attributes.map(({ key, value }) => [key, Object.values(value)[0]]));

const spans = () =>
  collector
    .output()
    .split('\n')
    .slice(1, -1)
    .flatMap((line) => JSON.parse(line).resourceSpans)
    .flatMap(({ resource, scopeSpans }) =>
      scopeSpans[0].spans.map((span) => ({ ...span, ...attributesOf(resource), ...attributesOf(span) })),
    );

/** Resolves once the trace has `count` spans, with each as "parent > child". */
async function traceOf(traceId, count) {
  const find = () => spans().filter((span) => span.traceId === traceId);
  await until(() => find().length >= count, `${count} spans`);
  const all = find();
  const parentOf = (span) =>
    all.find(({ spanId }) => spanId === span.parentSpanId)?.name ?? span.parentSpanId;
  return { all, links: all.map((span) => `${parentOf(span) || 'root'} > ${span.name}`).sort() };
}

function callerTrace(flags = '01') {
  const id = crypto.randomUUID().replaceAll('-', '');
  return { id, headers: { traceparent: `00-${id}-00000000000000aa-${flags}` } };
}

async function serve(env, pipelines = {}) {
  return startSluice('serve', {
    graphs: { next: plus(1) },
    config: {
      slices: { count: 1 },
      pipelines,
      webhooks: { allow: [hooks.address], retry_delay: '100ms' },
      upstreams: { vendor: { url: (await startUpstream()).url } },
    },
    env: { OTEL_BSP_SCHEDULE_DELAY: '100', ...env },
  });
}

beforeAll(async () => {
  const program = join(folderWith(), 'receiver');
  await promisify(execFile)('go', ['build', '-buildvcs=false', '-o', program], {
    cwd: join(root, 'test/observe/otlp-receiver'),
  });
  [ports.grpc, ports.http] = [await freePort(), await freePort()];
  collector = launch(program, [`127.0.0.1:${ports.grpc}`, `127.0.0.1:${ports.http}`]);
  await collector.until(() => collector.output().startsWith('listening'));
  hooks = await startReceiver(({ attempt }) => (attempt === 1 ? 500 : 204));
  sluice = await serve(
    {
      OTEL_EXPORTER_OTLP_ENDPOINT: `http://127.0.0.1:${ports.http}`,
      OTEL_SERVICE_NAME: 'search',
    },
    { flow: scripted() },
  );
});

test('a job with a webhook is one connected trace, across three processes', async () => {
  const { body } = await sluice.create('next', { x: [1] }, {}, { webhook: `${hooks.url}/token-in-path` });
  const [, traceId, spanId] = (await hooks.received(body.id, 2)).headers.traceparent.split('-');

  const { all, links } = await traceOf(traceId, 6);
  expect(links).toEqual([
    'POST /v1/predictions > process next',
    'POST /v1/predictions > wait next',
    'POST /v1/predictions > webhook',
    'POST /v1/predictions > webhook',
    'process next > batch',
    'root > POST /v1/predictions',
  ]);
  expect(new Set(all.map((span) => span['process.pid'])).size).toBe(3);
  expect(all.every((span) => span['service.name'] === 'search')).toBe(true);
  expect(all.filter(({ name }) => name === 'webhook')).toMatchObject([
    { 'error.type': '500', 'sluice.job.id': body.id },
    { 'http.response.status_code': '204', spanId },
  ]);
  expect(collector.output()).not.toContain('token-in-path');
});

test("a pipeline's steps join its trace", async () => {
  const { id, headers } = callerTrace();
  await sluice.predict('flow', { do: 'call', name: 'next', input: { x: [1] } }, headers);
  expect((await traceOf(id, 6)).links.slice(1)).toEqual([
    'POST /predictions/:name > process flow',
    'POST /predictions/:name > wait flow',
    'process flow > process next',
    'process flow > wait next',
    'process next > batch',
  ]);
});

test("plain calls join their caller's trace, on the direct path too, unless it is not sampled", async () => {
  const [unsampled, sampled] = [callerTrace('00'), callerTrace()];
  const directCalls = async () =>
    /^sluice_\w*direct\w*\{.*next".*\} (\d+)/m.exec((await sluice.get('/metrics')).text)?.[1];
  await until(
    async () => (await sluice.predict('next', { x: [1] }, unsampled.headers)) && (await directCalls()) > 0,
  );
  await sluice.predict('next', { x: [1] }, sampled.headers);

  const { all, links } = await traceOf(sampled.id, 4);
  expect(links[0]).toMatch(/^00000000000000aa > POST \/predictions\//);
  expect(all.find(({ name }) => name === 'process next')['sluice.job.state']).toBe('succeeded');
  expect(spans().filter(({ traceId }) => traceId === unsampled.id)).toEqual([]);
});

test('a relayed call has a span for its send, without its path', async () => {
  const { id, headers } = callerTrace();
  await fetch(`${sluice.url}/relay/vendor/v1/chat/completions?sig=hidden`, {
    method: 'POST',
    headers,
    body: '{}',
  });

  const { all, links } = await traceOf(id, 4);
  expect(links).toContain('process vendor > POST');
  await until(() => spans().some((span) => span.traceId === id && span['sluice.job.state'] === 'succeeded'));
  expect(all.find(({ name }) => name === 'POST')['http.response.status_code']).toBe('200');
  expect(collector.output()).not.toContain('hidden');
});

test.each([
  ['grpc', 'grpc'],
  ['http/json', 'http'],
])('by %s, the last spans are sent at shutdown', async (protocol, port) => {
  const other = await serve({
    OTEL_EXPORTER_OTLP_ENDPOINT: `http://127.0.0.1:${ports[port]}`,
    OTEL_EXPORTER_OTLP_PROTOCOL: protocol,
    OTEL_BSP_SCHEDULE_DELAY: '600000',
  });
  const { id, headers } = callerTrace();
  await other.predict('next', { x: [1] }, headers);
  await other.stop();
  expect((await traceOf(id, 4)).links).toContain('process next > batch');
});

test('a collector that is down fails no call, and is named in the log', async () => {
  const other = await serve({
    OTEL_EXPORTER_OTLP_ENDPOINT: `http://127.0.0.1:${await freePort()}`,
    OTEL_EXPORTER_OTLP_TIMEOUT: '200',
  });
  expect((await other.predict('next', { x: [1] })).body).toEqual({ y: [2] });
  await other.until(() => other.output().includes('Spans could not be sent'));
});
