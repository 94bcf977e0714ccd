import type { Ports } from '../../../../src/core/resolved-model.ts';
import type { DerivationJob, Findings } from '../derivation.ts';
import { OnnxFile } from '../onnx/file.ts';
import { findCategories, takeOptionalInputs } from './inputs.ts';
import { makeOutputsPlain } from './outputs.ts';

export function makePortsPlain({ input, output }: DerivationJob): Findings {
  const file = OnnxFile.read(input);
  const ports: Ports = {
    optional: takeOptionalInputs(file),
    notes: { ...findCategories(file.graph), ...makeOutputsPlain(file) },
  };
  file.write(output);
  return { ports };
}
