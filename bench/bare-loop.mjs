// The ceiling for a server: onnxruntime alone on one thread, with its inputs already made.
// Usage: bare-loop.mjs GRAPH SHAPE MILLISECONDS. It says "ready", waits for a line, and prints rows a second.
import { once } from 'node:events';

process.env.ORT_DISABLE_TELEMETRY = '1';
const { InferenceSession, Tensor } = await import('onnxruntime-node');

const [graph, shapeText, ms] = process.argv.slice(2);
const shape = JSON.parse(shapeText);
const size = shape.reduce((product, dim) => product * dim);
const session = await InferenceSession.create(graph, { intraOpNumThreads: 1, interOpNumThreads: 1 });

function tensorFor({ name, type }) {
  if (type === 'float32')
    return new Tensor(
      type,
      Float32Array.from({ length: size }, (_, at) => Math.sin(at)),
      shape,
    );
  const token = (_, at) =>
    name === 'input_ids' ? BigInt(2000 + ((at * 37) % 9000)) : name === 'attention_mask' ? 1n : 0n;
  return new Tensor(type, BigInt64Array.from({ length: size }, token), shape);
}

const feeds = Object.fromEntries(session.inputMetadata.map((input) => [input.name, tensorFor(input)]));
await session.run(feeds);
console.log('ready');
await once(process.stdin, 'data');

const start = performance.now();
let rows = 0;
for (; performance.now() - start < Number(ms); rows += shape[0]) await session.run(feeds);
console.log((rows * 1000) / (performance.now() - start));
process.stdin.destroy();
