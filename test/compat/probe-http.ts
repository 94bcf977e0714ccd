// Calls every route of a running build, and lists what the replies held as facts: short strings.
import { until } from '../support/processes.ts';
import { startReceiver } from '../support/receiver.ts';
import { startRedis } from '../support/redis.ts';
import { startUpstream } from '../support/upstream.ts';
import { configFor, echo } from './service.ts';
import { printedBy, run, start, upload } from './support.ts';

const TRANSPORT_HEADERS = ['connection', 'content-length', 'date', 'keep-alive', 'transfer-encoding'];
/** Clients branch on these values. */
const FIXED_FIELDS = /^body\.(code|type|object|status|field|bound|error\.(code|type|param))$/;

const sorted = (facts) => [...new Set(facts)].sort();

function fieldsOf(value, path = 'body') {
  if (value === null) return [path];
  if (Array.isArray(value))
    return [path, `${path}[]`, ...value.flatMap((item) => fieldsOf(item, `${path}[]`))];
  if (typeof value !== 'object') return [path, `${path}: ${FIXED_FIELDS.test(path) ? value : typeof value}`];
  return [path, ...Object.entries(value).flatMap(([key, inner]) => fieldsOf(inner, `${path}.${key}`))];
}

function factsOf({ status, headers, body }) {
  const named = [...new Headers(headers)].filter(([name]) => !TRANSPORT_HEADERS.includes(name));
  return sorted([
    ...(status ? [`status ${status}`] : []),
    ...named.map(([name, value]) =>
      ['content-type', 'sluice-error'].includes(name)
        ? `header ${name}: ${value.split(';')[0]}`
        : `header ${name}`,
    ),
    ...(body === undefined ? [] : fieldsOf(body)),
  ]);
}

function metricsOf(text) {
  const kinds = [...text.matchAll(/^# TYPE (\w+) (\w+)/gm)].map(([, name, kind]) => `${name} is a ${kind}`);
  const labels = [...text.matchAll(/^(\w+)\{(.*)\}/gm)].flatMap(([, name, all]) =>
    [...all.matchAll(/(\w+)="(.*?)"/g)].map(([, label, value]) =>
      ['le', 'slice', 'code'].includes(label) ? `${name} by ${label}` : `${name} by ${label}=${value}`,
    ),
  );
  return sorted([...kinds, ...labels]);
}

export async function probeService(build, files) {
  const receiver = await startReceiver();
  const upstream = await startUpstream({ answer: echo });
  const config = {
    ...configFor({ receiver, upstream }),
    server: { default_model: 'plus', max_body: '64KiB' },
  };
  config.keys.tiny = { secret: 'tiny-secret', max_bytes: '2KiB', models: ['plus'] };
  const env = { SLUICE_LOG_LEVEL: 'debug', SLUICE_LOG_FORMAT: 'pretty' };
  const sluice = await start(build, 'serve', { files, config, redis: await startRedis(), env });
  await sluice.until(async () => (await sluice.get('/v1/models')).body.data.length === 4);

  const replies = {};
  const values = { owner: 'any', model: 'plus', upstream: 'echo', path: 'any', action: 'load' };
  /** `name` is a method and a path, whose {parts} come from `values`, and then perhaps a remark. */
  async function probe(name, body, headers, client = sluice) {
    const [method, path] = name.split(' ');
    const reply = await client.call(
      method,
      path.replace(/\{(\w+)\}/g, (_, part) => values[part]),
      body,
      headers,
    );
    replies[name] = factsOf(reply);
    return reply;
  }
  async function probeEach(method, paths, body, headers) {
    for (const path of paths) await probe(`${method} ${path}`, body, headers);
  }

  const input = { x: [[1, 2]] };
  const order = { model: 'plus', input };
  const wait = { prefer: 'wait' };
  values.version = (await probe('POST /predictions/{model}', input)).headers.get('sluice-version');
  await probe('PUT /predictions/{model}', input);
  for (const method of ['POST', 'PUT']) await probe(`${method} /predictions/{model}/{version}`, input);
  await probe('POST /predictions/handled', { n: 1 });
  await probe('POST /predictions/shout', { text: 'hi' });
  const long = { text: 'hello '.repeat(9) };
  await probe('POST /predictions/embed (cut)', long);
  await probe('POST /v1/predictions (cut)', { model: 'embed', input: long }, wait);
  await probe('POST /v1/predictions (failed)', { model: 'shout', input: { fail: true } }, wait);
  await probe('POST /v1/predictions (by version)', { version: values.version, input, priority: 'low' }, wait);
  await probe('POST /v1/predictions', order, wait);
  const creates = ['/v1/models/{owner}/{model}/predictions', '/v1/deployments/{owner}/{model}/predictions'];
  await probeEach('POST', creates, { input }, wait);

  values.id = (await sluice.create('plus', input, wait, { webhook: receiver.url })).body.id;
  const { headers, body } = await receiver.received(values.id);
  replies['a webhook'] = factsOf({ headers, body });
  for (const under of ['/v1', '/v1/admin']) {
    await until(async () => (await sluice.finished(values.id)).delivery.status === 'delivered');
    await probe(`GET ${under}/predictions`);
    await probe('GET /v1/predictions/{id}');
    await probeEach('POST', [`${under}/predictions/{id}/cancel`, `${under}/predictions/{id}/redeliver`]);
  }

  const rare = sluice.as('rare-secret');
  await probe('POST /v1/predictions (paced)', order, wait, rare);
  values.scheduled = (await probe('POST /v1/predictions (scheduled)', order, {}, rare)).body.id;
  await probe('POST /v1/predictions (past max_delay)', order, {}, rare);
  await probe('POST /v1/predictions/{scheduled}/cancel', undefined, {}, rare);

  const uploaded = await upload(sluice, 'text');
  replies['POST /v1/files'] = factsOf(uploaded);
  values.file = uploaded.body.id;
  await probeEach('GET', ['/v1/files', '/v1/files/{file}']);
  await probe('DELETE /v1/files/{file}');

  await probe('POST /v1/embeddings', { model: 'embed', input: ['hello'] });
  await probe('POST /v1/embeddings (base64)', { model: 'embed', input: 'hello', encoding_format: 'base64' });
  await probeEach(
    'POST',
    ['/invocations', '/models/{model}/invoke', '/endpoints/{model}/invocations'],
    input,
  );
  const tensors = { id: 'a', inputs: [{ name: 'x', datatype: 'FP32', shape: [1, 2], data: [1, 2] }] };
  for (const model of ['/v2/models/{model}', '/v2/models/{model}/versions/{version}']) {
    await probe(`POST ${model}/infer`, tensors);
    await probeEach('GET', [model, `${model}/config`, `${model}/ready`, `${model}/stats`]);
  }
  await probe('POST /v2/models/{model}/infer (binary)', {
    ...tensors,
    parameters: { binary_data_output: true },
  });
  await probeEach('POST', ['/v2/repository/index', '/v2/repository/models/{model}/{action}', '/ping']);

  for (const method of ['GET', 'HEAD', 'POST', 'PUT', 'PATCH', 'DELETE', 'OPTIONS']) {
    await probe(`${method} /relay/{upstream}/{path}`);
  }
  const call = await probe('POST /relay/{upstream}/{path} (async)', {}, { prefer: 'respond-async' });
  values.call = (await sluice.finished(call.body.id)).id;
  await probe('GET /v1/predictions/{call}');

  await probe('POST /v1/predictions (no key)', order, {}, sluice.as());
  await probe('GET /v1/status (no admin)', undefined, {}, rare);
  await probe('POST /v1/predictions (no JSON)', '{');
  await probe('POST /v1/predictions (bad input)', { model: 'plus', input: { x: 'a' } });
  await probe('POST /v1/predictions (bad webhook)', { ...order, webhook: 'ftp://127.0.0.1/' });
  await probe('POST /v1/predictions (bad encoding)', order, { 'content-encoding': 'unknown' });
  await probe('POST /v1/predictions (too large)', { ...order, padding: 'a'.repeat(70_000) });
  await sluice.create('plus', input, { 'idempotency-key': 'once' });
  await probe(
    'POST /v1/predictions (key reused)',
    { ...order, input: { x: [[3]] } },
    { 'idempotency-key': 'once' },
  );
  await sluice.as('tiny-secret').create('plus', input);
  await probe('POST /v1/predictions (full)', order, {}, sluice.as('tiny-secret'));
  await probe('POST /predictions/shout (rejected)', { fail: true });
  await probe('POST /predictions/handled (throws)', null, { 'content-type': 'application/json' });
  await probe('POST /v1/embeddings (no model)', { model: 'none', input: 'hello' });
  await probeEach('POST', ['/predictions/none', '/models/none/invoke', '/endpoints/none/invocations'], input);
  await probeEach('GET', ['/none', '/v1/predictions/none', '/v2/models/none', '/relay/none/any']);

  // A host reports each second, so its status trails the calls.
  await sluice.until(async () => {
    const { models } = (await sluice.get('/v1/status')).body;
    return models.every(({ stages, bottleneck, state }) => stages && bottleneck && state === 'ready');
  });
  await probeEach('GET', [
    ...[
      '/',
      '/healthz',
      '/readyz',
      '/ping',
      '/v1/status',
      '/v1/admin/activity',
      '/v1/webhooks/default/secret',
    ],
    ...[
      '/v1/models',
      '/v1/models/{model}',
      '/v1/models/{owner}/{model}',
      '/v1/models/{owner}/{model}/versions',
    ],
    ...['/v1/models/{owner}/{model}/versions/{version}'],
    ...['/v2', '/v2/', '/v2/health/live', '/v2/health/ready', '/v2/models/stats'],
  ]);
  const metrics = (await probe('GET /metrics')).text;
  const document = await sluice.get('/openapi.json');
  replies['GET /openapi.json'] = factsOf({ ...document, body: { openapi: document.body.openapi } });

  const client = { SLUICE_URL: sluice.url, SLUICE_KEY: 'app-secret' };
  const status = await printedBy(run(build, ['status', '--json'], { env: client }));
  const variables = [
    ...(status.includes('"upstreams"') ? Object.keys(client) : []),
    ...(/debug/i.test(sluice.output()) ? ['SLUICE_LOG_LEVEL'] : []),
    ...(sluice.output().includes('{"level"') ? [] : ['SLUICE_LOG_FORMAT']),
  ];
  await probe('POST /v1/admin/reload');
  await sluice.killAll();

  return {
    variables,
    // Every code has a series from the start, those that are hard to provoke included.
    errorCodes: sorted(
      [...metrics.matchAll(/^sluice_request_errors_total\{code="(\w+)"/gm)].map(([, code]) => code),
    ),
    metrics: metricsOf(metrics),
    documentedRoutes: Object.entries(document.body.paths).flatMap(([path, item]) =>
      Object.keys(item)
        .filter((method) => method !== 'parameters')
        .map((method) => `${method.toUpperCase()} ${path.replace(/\{.+?\}/g, '{}')}`),
    ),
    replies,
  };
}
