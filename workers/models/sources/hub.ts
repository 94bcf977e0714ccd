// `hf:owner/repo[@revision]`: the files that Sluice reads and no others, from the hub or else the cache.
import { join, posix } from 'node:path';
import type { ModelSettings } from '../../../src/core/config/models.ts';
import { messageOf, SetupError } from '../../../src/core/errors.ts';
import { quote } from '../../../src/core/text.ts';
import { isCheckpoint, readNetwork } from '../derive/encoder/files.ts';
import { readCard } from './card.ts';
import { readsVocabulary, weightFilesOf } from './files.ts';
import { HubClient, HubRefusal } from './hub-client.ts';
import { parseRepository, type Repository, readHubSettings } from './hub-settings.ts';
import { inferTask } from './infer-task.ts';
import {
  ggufShardsOf,
  isGguf,
  isSideFile,
  MODEL_CARD,
  mayBeConversion,
  pickGraph,
  sideFolders,
  VOCABULARY_FILES,
} from './layout.ts';
import { cachedSnapshot, liveSnapshot, NotCached, type Snapshot } from './snapshot.ts';
import type { Located, ResolveOptions } from './source.ts';
import { locateForTransformers } from './transformers.ts';

interface Shelf {
  open(repository: Repository): Snapshot | Promise<Snapshot>;
  /** Undefined if there is none to be had. A failure that may pass is thrown, as it would change answers. */
  openOrigin(repository: Repository): Snapshot | undefined | Promise<Snapshot | undefined>;
}

/** The repository that an embedding model was converted from, which may alone say how to pool. */
async function fetchOrigin(own: Snapshot, folders: string[], { task }: ModelSettings) {
  if (!mayBeConversion(own.paths)) return undefined;
  const mayEmbed = task ? task === 'embedding' : ['embedding', 'tensor'].includes(await inferTask(folders));
  return mayEmbed ? parseRepository((await readCard(own.folder)).convertedFrom ?? '') : undefined;
}

async function gather(repository: Repository, settings: ModelSettings, shelf: Shelf): Promise<Located> {
  const own = await shelf.open(repository);
  const inPython = await locateForTransformers(own, settings);
  if (inPython) {
    await own.remember();
    return { ...inPython, digests: new Map(own.digests) };
  }
  const graph = pickGraph(own.paths, settings.file, settings.source);
  if (isGguf(graph)) {
    await own.fetch(ggufShardsOf(graph));
    await own.remember();
    return {
      path: join(own.folder, graph),
      folders: [own.folder],
      bare: true,
      digests: new Map(own.digests),
    };
  }
  const within = sideFolders(own.paths, graph);
  const folders = within.map((folder) => join(own.folder, folder));
  const filesWithin = (fits: (file: string) => boolean) =>
    own.paths.filter((path) => within.some((at) => fits(posix.relative(at, path))));
  const sideFiles = filesWithin(isSideFile);
  await own.fetch([MODEL_CARD, ...sideFiles]);
  const path = join(own.folder, graph);
  if (isCheckpoint(graph)) await readNetwork(path, settings);
  // A checkpoint's vocabulary may be all that shows it to be a text model.
  const task = isCheckpoint(graph) ? 'embedding' : (settings.task ?? (await inferTask(folders)));
  if (!settings.handler && readsVocabulary(task, folders))
    await own.fetch(filesWithin((file) => VOCABULARY_FILES.includes(file)));

  const converted = await fetchOrigin(own, folders, settings);
  const origin = converted && (await shelf.openOrigin(converted));
  if (origin?.paths.includes('modules.json')) {
    await origin.fetch(origin.paths.filter((path) => isSideFile(path) && !sideFiles.includes(path)));
    folders.push(origin.folder);
  }
  await origin?.remember();

  await own.fetch([graph]);
  await own.fetch((await weightFilesOf(path)).map((location) => posix.join(posix.dirname(graph), location)));
  await own.remember();
  return { path, folders, bare: false, digests: new Map([...own.digests, ...(origin?.digests ?? [])]) };
}

export async function locateOnHub(settings: ModelSettings, options: ResolveOptions): Promise<Located> {
  const { source } = settings;
  const { log, signal } = options;
  const repository = parseRepository(source.slice('hf:'.length));
  if (!repository) {
    throw new SetupError(
      `${quote(source)} names no repository. Write hf:owner/repo or hf:owner/repo@revision.`,
    );
  }
  const hub = readHubSettings(options.environment);

  const cache: Shelf = {
    open(wanted) {
      const snapshot = cachedSnapshot(wanted, hub);
      if (!snapshot) throw new NotCached(`${wanted.id}@${wanted.revision} is not in ${hub.cache}.`);
      return snapshot;
    },
    openOrigin: (wanted) => cachedSnapshot(wanted, hub),
  };
  const cached = await gather(repository, settings, cache).catch((error: unknown) => {
    if (error instanceof SetupError && !hub.offline) return undefined;
    throw error instanceof NotCached
      ? new SetupError(`${error.message} Unset ${hub.offline} to download it.`)
      : error;
  });
  if (cached && hub.offline) return cached;

  const client = new HubClient(hub);
  const open = (wanted: Repository) => liveSnapshot(wanted, client, options, cached !== undefined);
  const openOrigin = (wanted: Repository) =>
    open(wanted).catch((error: unknown) => {
      if (!(error instanceof HubRefusal)) throw error;
      log.warn({ source, cause: error.message }, 'Cannot read the model that this one was converted from');
      return cache.openOrigin(wanted);
    });
  try {
    return await gather(repository, settings, { open, openOrigin });
  } catch (error) {
    if (!cached || signal?.aborted) throw error;
    log.warn({ source, cause: messageOf(error) }, 'Cannot check for a newer version; using the cached one');
    return cached;
  } finally {
    await client.close();
  }
}
