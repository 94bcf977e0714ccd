// One repository's folder in the hub's standard cache:
//
//   blobs/OID  snapshots/COMMIT/PATH (a link to its blob)  refs/REVISION (a commit)
//
// We add .sluice/COMMIT.json, the commit's listing, to tell an absent file from one not yet downloaded.
// Everything appears by rename, so processes that share a cache need no lock.
import { randomUUID } from 'node:crypto';
import { existsSync, readFileSync } from 'node:fs';
import { copyFile, mkdir, rename, rm, symlink, writeFile } from 'node:fs/promises';
import { dirname, join, relative } from 'node:path';
import { commitPattern, type HubFile, hubFile } from './hub-client.ts';

/** Lets `write` make a private file, which then takes the place of `path` in one step. */
export async function publish(path: string, write: (draft: string) => Promise<void>): Promise<void> {
  const draft = join(dirname(path), `.${randomUUID()}.tmp`);
  await mkdir(dirname(path), { recursive: true });
  try {
    await write(draft);
    await rename(draft, path);
  } finally {
    await rm(draft, { force: true });
  }
}

export class RepositoryCache {
  private readonly root: string;

  constructor(cache: string, id: string) {
    this.root = join(cache, `models--${id.replace('/', '--')}`);
  }

  blob = ({ oid }: HubFile): string => join(this.root, 'blobs', oid);
  snapshot = (commit: string): string => join(this.root, 'snapshots', commit);
  private ref = (revision: string) => join(this.root, 'refs', revision);
  private listing = (commit: string) => join(this.root, '.sluice', `${commit}.json`);

  /** The commit that `revision` last meant, if any of it is here. */
  commitOf(revision: string): string | undefined {
    const ref = this.ref(revision);
    const commit = existsSync(ref) ? readFileSync(ref, 'utf8').trim() : revision;
    return commitPattern.test(commit) && existsSync(this.snapshot(commit)) ? commit : undefined;
  }

  async saveCommit(revision: string, commit: string): Promise<void> {
    if (this.commitOf(revision) !== commit) await publish(this.ref(revision), (to) => writeFile(to, commit));
  }

  filesOf(commit: string): HubFile[] | undefined {
    try {
      return hubFile.array().parse(JSON.parse(readFileSync(this.listing(commit), 'utf8')));
    } catch {
      return undefined;
    }
  }

  saveFiles(commit: string, files: HubFile[]): Promise<void> {
    return publish(this.listing(commit), (draft) => writeFile(draft, JSON.stringify(files)));
  }

  /** Puts a blob in its snapshot: as a copy, where the file system has no links. */
  link(commit: string, file: HubFile): Promise<void> {
    const path = join(this.snapshot(commit), file.path);
    const blob = this.blob(file);
    return publish(path, (to) => symlink(relative(dirname(path), blob), to).catch(() => copyFile(blob, to)));
  }
}
