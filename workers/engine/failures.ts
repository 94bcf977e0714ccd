// Turns what a runtime said into words that a caller may see.
import { basename } from 'node:path';
import { clip } from '../../src/core/text.ts';
import { saysOutOfMemory, type Verdict } from '../process/death.ts';
import type { EngineOptions } from './engine.ts';
import type { Failure } from './protocol.ts';

const MESSAGE_LENGTH_MAX = 600;

/** Drops folders, and the source lines and C++ signatures that ONNX Runtime puts in its messages. */
export function publicMessage(message: string, folders: readonly string[] = []): string {
  const text = folders
    .filter((folder) => folder.length > 1)
    .reduce((rest, folder) => rest.replaceAll(`${folder}/`, ''), message.slice(0, 8 * MESSAGE_LENGTH_MAX))
    .replace(
      /[\w./-]+\.(?:cc|h|cu|cpp):\d+ (?:[^()\n]*\((?:[^()]|\([^()]*\))*\)(?: const)?(?: \[with [^\]]*\])? |\w+ )?/g,
      '',
    )
    .replace(/(?<![\w/.)\]])\/(?:[^\s/'"]+\/)+/g, '')
    .replace(/\s+/g, ' ');
  return clip(text.trim(), MESSAGE_LENGTH_MAX);
}

type Context = Pick<EngineOptions, 'model' | 'slice'>;

function diagnoseGraph(error: string, { slice }: Context): { problem: string; fix: string } {
  if (/external (data|initializer)|file_size|GetFileLength/i.test(error)) {
    return {
      problem: /out of bounds|can not be read in full/i.test(error)
        ? 'has external weights that are cut short'
        : 'has external weights that are missing',
      fix: 'Put the whole data file beside the graph, under the name that it was exported with.',
    };
  }
  if (/protobuf parsing failed|does not have a graph|No graph was found|Missing opset/i.test(error)) {
    return {
      problem: 'is cut off, or is not an ONNX graph',
      fix: 'Copy or download it again, and check that it is not a Git LFS pointer.',
    };
  }
  if (/Unsupported data type/.test(error)) {
    return {
      problem: 'has an input or output of a type that the runtime cannot pass (bfloat16, float8 or complex)',
      fix: 'Export it with a cast to float32 or float16 at its inputs and outputs.',
    };
  }
  if (/Cannot find module|onnxruntime_binding\.node/.test(error)) {
    return {
      problem: 'needs onnxruntime-node, which did not load',
      fix: 'Install Sluice again on this host.',
    };
  }
  if (slice.provider !== 'cpu' && /backend|provider|adapter|shared library|cuda/i.test(error)) {
    return {
      problem: `needs the execution provider "${slice.provider}", which is not available`,
      fix: "Install the provider's libraries and driver, or change slices.provider.",
    };
  }
  return {
    problem: 'was refused by ONNX Runtime',
    fix: 'Export it again with standard operators and a released opset, or serve it from Python.',
  };
}

/** For a load that threw. It is `certain` unless it lacked memory, which others may yet give back. */
export function explainLoadFailure(failure: Failure, context: Context): Verdict & { certain: boolean } {
  const { model } = context;
  const lacksMemory = saysOutOfMemory(failure.error);
  const { problem, fix } = lacksMemory
    ? { problem: 'ran out of memory', fix: 'Free memory on the host or device, or use a smaller model.' }
    : failure.fix
      ? { problem: 'could not be loaded', fix: failure.fix }
      : diagnoseGraph(failure.error, context);
  const detail = publicMessage(failure.error, model.folders).replace(/\.$/, '');
  return {
    cause: `The model "${model.name}" (${basename(model.path)}) ${problem}: ${detail}.`,
    fix,
    certain: !lacksMemory,
  };
}

export function explainMissingPython({ model }: Context): Verdict {
  return {
    cause: `The interpreter "${basename(model.settings.python)}" of the model "${model.name}" could not be run.`,
    fix: `Install Python, or set models.${model.name}.python to an interpreter.`,
  };
}
