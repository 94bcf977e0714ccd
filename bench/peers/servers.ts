// Each server: how it starts, how it is asked, and where its reply keeps the answer.
import { availableParallelism } from 'node:os';
import { requestBytes } from '../http.ts';
import { here } from './install.ts';
import { rayEnvironment } from './ray.ts';

const cores = availableParallelism();
const isText = (input) => typeof input === 'string';

/** Workers have one thread each, so a real model wants one a core. A batch of 1 is batching off. */
const onEveryCore = (batch) => ({ workers: cores, batch });
const ONE_WORKER = { workers: 1, batch: 32 };
const SWEEP = {
  minilm: [1, 4, 16].map(onEveryCore),
  int8: [1, 4, 16].map(onEveryCore),
  tiny: [onEveryCore(1), onEveryCore(32), ONE_WORKER],
};

/** What the search found for most peers, by row. `--resweep` searches again. */
const RECORDED = {
  mixed: onEveryCore(1),
  short: onEveryCore(16),
  int8: onEveryCore(1),
  tiny: onEveryCore(32),
  lone: onEveryCore(1),
};

const script = (name) => here(`python/serve_${name}.py`);

const peer = (id, name, details) => ({
  id,
  name,
  isPeer: true,
  batchWaitMs: 2,
  settings: (model) => SWEEP[model],
  recorded: RECORDED,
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
  // It times its batches as it starts.
  startsAlone: true,
  settings: () => [{}],
  request: (input) => requestBytes('POST', '/predictions/m', isText(input) ? { text: input } : { x: input }),
  answer: (reply) => reply.y ?? reply,
};

export const SLUICE_QUEUED = {
  ...SLUICE,
  id: 'queued',
  name: 'Sluice, direct path off',
  config: { queue: { direct: false } },
};

export const SERVERS = [
  SLUICE,
  SLUICE_QUEUED,
  peer('bentoml', 'BentoML', {
    args: ({ port }) => [
      ...['-m', 'bentoml', 'serve', 'serve_bentoml:Service', '--working-dir', here('python')],
      ...['--host', '127.0.0.1', '--port', port],
    ],
    request: (input) => requestBytes('POST', '/predict', { inputs: [input] }),
    answer: ([row]) => row,
  }),
  // Its wait also bounds the time spent fetching requests that are already queued.
  peer('litserve', 'LitServe', { batchWaitMs: 10, recorded: { ...RECORDED, tiny: onEveryCore(1) } }),
  peer('mosec', 'mosec', {
    recorded: { ...RECORDED, tiny: ONE_WORKER },
    args: ({ port }) => [
      ...[script('mosec'), '--address', '127.0.0.1', '--port', port],
      ...['--timeout', 30_000, '--log-level', 'warning'],
    ],
  }),
  peer('ray', 'Ray Serve', {
    // Without this file, Ray asks the cloud metadata addresses where it is.
    files: { 'ray_bootstrap_config.yaml': 'cluster_name: bench\n' },
    env: rayEnvironment,
    // On busy cores, its start runs into its own time limits.
    startsAlone: true,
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
  peer('batcher', 'FastAPI + batcher', {
    args: gunicorn,
    settings: (model) => SWEEP[model].filter(({ batch }) => batch > 1),
    recorded: {
      ...RECORDED,
      mixed: onEveryCore(4),
      short: onEveryCore(4),
      int8: onEveryCore(4),
      lone: ONE_WORKER,
    },
  }),
];
