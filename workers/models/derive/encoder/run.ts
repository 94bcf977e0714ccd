// The encoder derivation from start to end: list the weights, lay out the graph, and copy them into it.
import { listTensors, UnusableWeights } from '../../safetensors.ts';
import { type DerivationJob, type Findings, Refusal } from '../derivation.ts';
import { GraphEditor } from '../onnx/editor.ts';
import { OnnxFile } from '../onnx/file.ts';
import { valueInfo } from '../onnx/protos.ts';
import { Checkpoint } from './checkpoint.ts';
import { Encoder } from './encoder.ts';
import { readNetwork, shardsOf } from './files.ts';
import { addHead, BATCH, TOKENS } from './heads.ts';
import { Layers } from './layers.ts';

/** For LayerNormalization. */
const OPSET = 17;

/** Counters that were saved as weights, and the layers of pre-training, which transformers drops too. */
const NEEDLESS =
  /^(embeddings\.(position|token_type)_ids$|(pooler|cls|lm_head|vocab_(transform|layer_norm|projector))\.)/;
const TASK_HEADS = /^(classifier|pre_classifier|qa_outputs)\./;

async function build({ model, input, output }: DerivationJob): Promise<void> {
  const network = await readNetwork(input, model.settings);
  const checkpoint = new Checkpoint((await shardsOf(input)).flatMap(listTensors), network.family.prefix);
  const file = OnnxFile.empty(OPSET);
  const graph = new GraphEditor(file);
  const layers = new Layers(graph, network, checkpoint);

  // These give the outputs to the caller or to a handler, who may read any part of them.
  const isRaw = model.task === 'tensor' || model.task === 'custom';
  const pools = isRaw && network.head === 'none' && checkpoint.has('pooler.dense.weight');
  const head = model.task === 'embedding' ? 'none' : pools ? 'pooler' : network.head;
  const outputs = addHead[head](new Encoder(layers, isRaw), layers);
  checkpoint.requireAllRead(head === 'none' && network.head !== 'none' ? [NEEDLESS, TASK_HEADS] : [NEEDLESS]);

  const inputs = [
    'input_ids',
    'attention_mask',
    ...(network.family.tokenTypes === 'input' ? ['token_type_ids'] : []),
  ];
  file.graph.input = inputs.map((name) => valueInfo(name, 'int64', [BATCH, TOKENS]));
  file.graph.output = Object.entries(outputs).map(([name, [value, shape]]) =>
    valueInfo(graph.define(name, 'Identity', [value]), 'float32', shape),
  );
  graph.finish();
  file.write(output);
}

export async function buildEncoder(job: DerivationJob): Promise<Findings> {
  await build(job).catch((error: unknown) => {
    throw error instanceof UnusableWeights ? new Refusal(error.message) : error;
  });
  return {};
}
