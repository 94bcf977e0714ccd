// What the servers are asked, with the right answers.
import { existsSync, readFileSync, renameSync } from 'node:fs';
import { join } from 'node:path';
import { range } from '../../test/support/loops.ts';
import { folderWith } from '../../test/support/processes.ts';
import { requestBytes } from '../http.ts';
import { seededRandom } from '../load.ts';
import { cache, digest, here, requirements, runToEnd } from './install.ts';
import { pythonEnvironment } from './instance.ts';

export const SHORT_TOKENS = 16;
export const IMAGE_SHAPE = [3, 224, 224];
const INPUTS = 256;
const TOLERANCE = 1e-3;
/** Only tells a text's own int8 vector from another text's. agreement.ts says how good it is. */
const INT8_COSINE_MIN = 0.75;

const prose = readFileSync(here('prose.txt'), 'utf8')
  .split('\n')
  .filter((line) => line && !line.startsWith('#'));

/** Runs of the prose's one-token words, leaving room for the two special tokens. */
function shortTexts({ tokenizer }) {
  const { vocab } = JSON.parse(readFileSync(tokenizer, 'utf8')).model;
  const allWords = prose
    .join(' ')
    .toLowerCase()
    .match(/[a-z]+/g);
  const words = allWords.filter((word) => Object.hasOwn(vocab, word));
  const length = SHORT_TOKENS - 2;
  return range(INPUTS).map((n) => words.slice(n * length, (n + 1) * length).join(' '));
}

function randomTensors(shape) {
  const random = seededRandom(1);
  const fill = ([size, ...rest]) =>
    size === undefined ? Math.round(random() * 2000 - 1000) / 1000 : range(size).map(() => fill(rest));
  return fill(shape);
}

/** Open Inference, with binary tensors both ways. */
const binary = {
  request(image) {
    const data = Buffer.from(Float32Array.from(image.flat(2)).buffer);
    const parameters = { binary_data_size: data.length };
    const head = JSON.stringify({
      inputs: [{ name: 'pixel_values', datatype: 'FP32', shape: [1, ...IMAGE_SHAPE], parameters }],
      parameters: { binary_data_output: true },
    });
    return requestBytes('POST', '/v2/models/m/infer', Buffer.concat([Buffer.from(head), data]), {
      'content-type': 'application/octet-stream',
      'inference-header-content-length': head.length,
    });
  },
  answer({ head, body }) {
    const data = body.subarray(Number(/inference-header-content-length: *(\d+)/i.exec(head)[1]));
    return range(data.length / 4).map((index) => data.readFloatLE(index * 4));
  },
};

export function cosine(a, b) {
  const dot = (left, right) => left.reduce((sum, value, at) => sum + value * right[at], 0);
  return dot(a, b) / Math.sqrt(dot(a, a) * dot(b, b));
}

const isNearlyEqual = (answer, right) =>
  right.every((value, at) => Math.abs(value - answer[at]) <= TOLERANCE * Math.max(1, Math.abs(value)));

const KINDS = {
  mixed: { model: 'minilm', inputs: () => prose },
  short: { model: 'minilm', inputs: shortTexts },
  int8: {
    model: 'int8',
    original: 'minilm',
    inputs: () => prose,
    isClose: (answer, right) => cosine(answer, right) >= INT8_COSINE_MIN,
  },
  slow: { model: 'slow', inputs: () => randomTensors([8, 1]) },
  tiny: { model: 'tiny', inputs: () => randomTensors([INPUTS, 16]) },
  resnet: { model: 'resnet', inputs: () => randomTensors([4, ...IMAGE_SHAPE]), wire: binary },
};

async function references({ python }, model, inputs) {
  const code = readFileSync(here('python/peer_model.py'), 'utf8');
  const path = join(cache, `answers-${digest(model, inputs, code, requirements)}.json`);
  if (!existsSync(path)) {
    const folder = folderWith({ inputs: JSON.stringify(inputs) });
    const env = pythonEnvironment({ ...model, loaded: folder });
    await runToEnd(python, [here('python/reference.py'), join(folder, 'inputs'), `${path}.part`], { env });
    renameSync(`${path}.part`, path);
  }
  return JSON.parse(readFileSync(path, 'utf8'));
}

export async function loadWork(plan, kind) {
  const { model, original = model, wire, inputs: makeInputs, isClose = isNearlyEqual } = KINDS[kind];
  const inputs = makeInputs(plan.models[model]);
  const answers = await references(plan, plan.models[original], inputs);
  function matches(answer, index) {
    const right = answers[index % answers.length];
    return answer?.length === right.length && isClose(answer, right);
  }
  const answerIn = (server, reply) => (wire ? wire.answer(reply) : server.answer(JSON.parse(reply.body)));
  return {
    model,
    inputs,
    answers,
    answerIn,
    matches,
    requestsFor: (server) => inputs.map((input) => (wire ?? server).request(input)),
    isRight(server, reply, index) {
      try {
        return matches(answerIn(server, reply), index);
      } catch {
        return false;
      }
    },
  };
}
