import type { Agreement } from './agreement.ts';
import type { ModelSettings, TaskName } from './config/models.ts';

/** One version of a model, with its files on this host. The supervisor resolves it; consumers load it. */
export interface ResolvedModel {
  name: string;
  version: string;
  /** With `handler` and `python` made absolute where they are paths. */
  settings: ModelSettings;
  runtime: 'onnx' | 'python';
  /** The graph or the Python module. */
  path: string;
  /** A graph made from `path`, which engines load in its place. */
  derived?: { path: string; agreement?: Agreement };
  /** Where to look for a tokenizer and other settings, in order: its own folder, then its origin's. */
  folders: string[];
  task: TaskName | 'custom';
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
