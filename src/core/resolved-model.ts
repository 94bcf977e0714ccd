import type { Agreement } from './agreement.ts';
import type { ModelSettings, TaskName } from './config/models.ts';
import type { TensorSpec } from './tensor/tensor.ts';

/** What a graph said of its inputs and outputs before they were all made plain tensors. */
export interface Ports {
  /** By name, what to add to the runtime's own description. */
  notes: Record<string, Pick<TensorSpec, 'labels' | 'categories' | 'sequence'>>;
  /** Inputs that a caller may leave out, each with its default if it has one, in base64. */
  optional: (TensorSpec & { fallback?: { shape: number[]; base64: string } })[];
}

/** One version of a model, with its files on this host. The supervisor resolves it; consumers load it. */
export interface ResolvedModel {
  name: string;
  version: string;
  /** With `handler` and `python` made absolute where they are paths. */
  settings: ModelSettings;
  runtime: 'onnx' | 'python' | 'server';
  /** The graph, the Python module, the GGUF file or a command's program. */
  path: string;
  /** Set when the Python is Sluice's own, which loads `folders[0]` with transformers. `path` is its config.json. */
  transformers?: true;
  /** A graph made from `path`, which engines load in its place. */
  derived?: { path: string; agreement?: Agreement; ports?: Ports };
  /** Where to look for a tokenizer and other settings, in order: its own folder, then its origin's. */
  folders: string[];
  task: TaskName | 'custom';
  /** Set where earlier releases served these files as tensors: the version that they gave, which is offered too. */
  tensorVersion?: string;
  /** The graph and its external weights, to guess its memory before the first load. */
  fileBytes: number;
  /** By path, how the files that every load reads stood when the version was taken, if they could change. */
  stamps?: Record<string, string>;
  /** The same for the other files in the version, which the user's code may read. */
  optionalStamps?: Record<string, string>;
  /** Where the copies that it loads came from, by folder, for messages. */
  origins?: Record<string, string>;
}

/** What a slice owns. */
export interface SlicePlan {
  /** Unique among all hosts, and the same across restarts of its consumer. */
  id: string;
  index: number;
  cores: number[];
  /** Compute threads for an engine. */
  threads: number;
  /** False where the OS cannot pin, and only `threads` limits the slice. */
  pinned: boolean;
  devices: string[];
  deviceEnv: string;
  provider: string;
  exclusive: boolean;
  maxModels: number | null;
  /** What its resident engines may hold together. */
  memoryBytes: number;
  /** Set when `memoryBytes` is `slices.memory_limit`, so an engine that passes it is stopped. */
  memoryEnforced: boolean;
  /** The cgroup's limit, for death reports. */
  cgroupMemoryBytes: number | null;
}
