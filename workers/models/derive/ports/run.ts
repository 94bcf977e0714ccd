import type { Ports } from '../../../../src/core/resolved-model.ts';
import type { DerivationJob, Findings } from '../derivation.ts';
import { OnnxFile } from '../onnx/file.ts';
import { findCategories } from './categories.ts';
import { takeOptionalInputs } from './inputs.ts';
import { makeOutputsPlain } from './outputs.ts';

export function makePortsPlain({ input, output }: DerivationJob): Findings {
  const file = OnnxFile.read(input);
  const ports: Ports = {
    optional: takeOptionalInputs(file),
    notes: { ...findCategories(file), ...makeOutputsPlain(file) },
  };
  file.write(output);
  return { ports };
}
