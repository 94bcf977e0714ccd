import { writeOnnx } from '../../scripts/onnx-writer.ts';

/** Samples by their name and labels, as they are written. */
export async function metricsOf(client) {
  const { status, text } = await client.get('/metrics');
  if (status !== 200) throw new Error(`/metrics gave ${status}: ${text}`);
  const samples = text.matchAll(/^(sluice_.*) (\S+)$/gm);
  return Object.fromEntries([...samples].map(([, series, value]) => [series, Number(value)]));
}

/** Names the strongest colour of a one-pixel image. */
export const colours = {
  'colours/model.onnx': writeOnnx({
    inputs: [['pixel_values', 'float32', ['batch', 3, 1, 1]]],
    outputs: [['logits', 'float32', ['batch', 3]]],
    nodes: [['Flatten', ['pixel_values'], ['logits']]],
  }),
  'colours/config.json': JSON.stringify({
    architectures: ['ViTForImageClassification'],
    model_type: 'vit',
    id2label: { 0: 'red', 1: '<b>green</b>', 2: 'blue' },
  }),
  'colours/preprocessor_config.json': JSON.stringify({ size: 1 }),
};
