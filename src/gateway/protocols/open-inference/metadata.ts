// What the server and its models say of themselves.

import manifest from '../../../../package.json' with { type: 'json' };
import {
  type Catalogue,
  canServe,
  type ModelEntry,
  type ModelState,
  modelHealth,
  versionHealth,
} from '../../../core/catalogue.ts';
import { datatypeByType } from '../../../core/tensor/datatypes.ts';
import { numberOf } from '../../../core/versions.ts';
import { DEFAULT_NUMBER } from '../../submit/references.ts';
import { interfaceOf, type Port } from './interface.ts';

export const serverMetadata = {
  name: 'sluice',
  version: manifest.version,
  extensions: [
    'binary_tensor_data',
    'classification',
    'model_configuration',
    'schedule_policy',
    'statistics',
  ],
};

const platformOf = ({ task }: ModelEntry) => (task === 'tensor' ? 'onnx_onnxv1' : 'sluice');

export function modelMetadata(model: ModelEntry) {
  const { inputs, outputs } = interfaceOf(model);
  const numbers = Object.keys(model.numbers ?? {});
  const describe = ({ name, type, shape }: Port) => ({ name, datatype: datatypeByType[type], shape });
  return {
    name: model.name,
    versions: numbers.length > 0 ? numbers : [DEFAULT_NUMBER],
    platform: platformOf(model),
    inputs: inputs.map(describe),
    outputs: outputs.map(describe),
  };
}

/** The part of Triton's ModelConfig that clients read. */
export function modelConfiguration(model: ModelEntry) {
  const { inputs, outputs, maxBatch } = interfaceOf(model);
  const describe = ({ name, type, shape }: Port) => ({
    name,
    data_type: `TYPE_${type === 'string' ? 'STRING' : datatypeByType[type]}`,
    dims: maxBatch > 0 ? shape.slice(1) : shape,
  });
  return {
    name: model.name,
    platform: platformOf(model),
    max_batch_size: maxBatch,
    input: inputs.map((port) => ({ ...describe(port), format: 'FORMAT_NONE' })),
    output: outputs.map(describe),
    dynamic_batching: maxBatch > 0 ? { max_queue_delay_microseconds: 0, priority_levels: 2 } : undefined,
  };
}

function repositoryStateOf(state: ModelState): string {
  if (canServe(state)) return 'READY';
  return state === 'loading' ? 'LOADING' : 'UNAVAILABLE';
}

export function repositoryEntry(model: ModelEntry, { models, hosts }: Catalogue) {
  const { name, version } = model;
  const isDefault = models.some((each) => each.version === version);
  const { state, error } = isDefault ? modelHealth(hosts, name) : versionHealth(hosts, model);
  const reason = state === 'offline' ? 'No running worker offers it.' : state === 'failed' ? error : '';
  return {
    name,
    version: numberOf(model, version) ?? DEFAULT_NUMBER,
    state: repositoryStateOf(state),
    reason,
  };
}
