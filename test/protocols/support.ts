import { writeOnnx } from '../../scripts/onnx-writer.ts';
import { typeByDatatype } from '../../src/core/tensor/datatypes.ts';

/** One graph for every data type: the input `FP32` comes back as `FP32_out`, and so on. */
export function everyType() {
  const ports = (suffix) =>
    Object.entries(typeByDatatype).map(([name, type]) => [name + suffix, type, ['batch', 'width']]);
  const nodes = Object.keys(typeByDatatype).map((name) => ['Identity', [name], [`${name}_out`]]);
  return writeOnnx({ inputs: ports(''), outputs: ports('_out'), nodes });
}

export const bytesOf = (array) => Buffer.from(array.buffer, array.byteOffset, array.byteLength);

export function lengthPrefixed(...elements) {
  const parts = elements.map((element) => Buffer.from(element));
  return Buffer.concat(parts.flatMap((part) => [bytesOf(Uint32Array.of(part.length)), part]));
}

/** An infer request whose inputs with `bytes` are binary. */
export function binaryRequest({ inputs, ...rest }) {
  const declared = inputs.map(({ bytes, ...input }) =>
    bytes ? { parameters: { binary_data_size: bytes.length }, ...input } : input,
  );
  const json = Buffer.from(JSON.stringify({ ...rest, inputs: declared }));
  const body = Buffer.concat([json, ...inputs.flatMap(({ bytes }) => bytes ?? [])]);
  return { body, headerLength: String(json.length) };
}

/** A multipart body and its headers. A list repeats its field. */
export async function formOf(fields) {
  const form = new FormData();
  for (const [name, values] of Object.entries(fields)) {
    for (const value of [values].flat()) form.append(name, value);
  }
  const encoded = new Response(form);
  return [Buffer.from(await encoded.arrayBuffer()), { 'content-type': encoded.headers.get('content-type') }];
}
