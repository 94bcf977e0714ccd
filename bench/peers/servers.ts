// Each server: how it starts, how it is asked, and where its reply keeps the answer.
import { availableParallelism, tmpdir } from 'node:os';
import { requestBytes } from '../http.ts';
import { here } from './install.ts';

const cores = availableParallelism();
const isText = (input) => typeof input === 'string';

/** Workers have one thread each, so a real model wants one a core. A batch of 1 is batching off. */
const SWEEP = {
  minilm: [1, 4, 16].map((batch) => ({ workers: cores, batch })),
  tiny: [
    { workers: cores, batch: 1 },
    { workers: cores, batch: 32 },
    { workers: 1, batch: 32 },
  ],
};

const script = (name) => here(`python/serve_${name}.py`);

const peer = (id, name, details) => ({
  id,
  name,
  isPeer: true,
  settings: (model) => SWEEP[model],
  args: () => [script(id)],
  request: (input) => requestBytes('POST', '/predict', { input }),
  answer: (reply) => reply,
  ...details,
});

const gunicorn = ({ port, workers }) => [
  ...['-m', 'gunicorn', 'serve_fastapi:app', '--worker-class', 'uvicorn_worker.UvicornWorker'],
  // A port each spreads the connections, and with no timeout a pause is not taken for a hang.
  ...['--bind', `127.0.0.1:${port}`, '--workers', workers, '--reuse-port', '--timeout', 0],
];

export const SLUICE = {
  id: 'sluice',
  name: 'Sluice',
  settings: () => [{}],
  request: (input) => requestBytes('POST', '/predictions/m', isText(input) ? { text: input } : { x: input }),
  answer: (reply) => reply.y ?? reply,
};

export const SERVERS = [
  SLUICE,
  peer('bentoml', 'BentoML', {
    args: ({ port }) => [
      ...['-m', 'bentoml', 'serve', 'serve_bentoml:Service', '--working-dir', here('python')],
      ...['--host', '127.0.0.1', '--port', port],
    ],
    request: (input) => requestBytes('POST', '/predict', { inputs: [input] }),
    answer: ([row]) => row,
  }),
  peer('litserve', 'LitServe'),
  peer('mosec', 'mosec', {
    args: ({ port }) => [
      ...[script('mosec'), '--address', '127.0.0.1', '--port', port],
      ...['--timeout', 30_000, '--log-level', 'warning'],
    ],
  }),
  peer('ray', 'Ray Serve', {
    // Without this file, Ray asks the cloud metadata addresses where it is.
    files: { 'ray_bootstrap_config.yaml': 'cluster_name: bench\n' },
    env: {
      RAY_USAGE_STATS_ENABLED: '0',
      // One machine, so that it takes loopback for its address and seeks no route outward.
      RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER: '0',
      RAY_raylet_start_wait_time_s: '200',
      RAY_TMPDIR: tmpdir(),
      RAY_SERVE_THROUGHPUT_OPTIMIZED: '1',
      RAY_SERVE_ENABLE_HA_PROXY: '1',
      // So that a pause is not taken for a death.
      RAY_health_check_failure_threshold: '100000',
      RAY_gcs_rpc_server_reconnect_timeout_s: '3600',
      RAY_SERVE_PROXY_HEALTH_CHECK_TIMEOUT_S: '3600',
    },
  }),
  peer('triton', 'Triton', {
    request(input) {
      const [datatype, data] = isText(input) ? ['BYTES', [input]] : ['FP32', input];
      const inputs = [{ name: 'input', datatype, shape: [1, data.length], data }];
      return requestBytes('POST', '/v2/models/model/infer', { inputs });
    },
    answer: ({ outputs }) => outputs[0].data,
  }),
  peer('fastapi', 'FastAPI', {
    args: gunicorn,
    settings: (model) => SWEEP[model].filter(({ batch }) => batch === 1),
  }),
  peer('batcher', 'FastAPI, batcher', {
    args: gunicorn,
    settings: (model) => SWEEP[model].filter(({ batch }) => batch > 1),
  }),
];
