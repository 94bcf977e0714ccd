import { createHash } from 'node:crypto';
import base from './base.lua';
import bullmq from './bullmq.lua';
import cache from './cache.lua';
import capacity from './capacity.lua';
import finish from './finish.lua';
import format from './format.lua';
import index from './index.lua';
import { keysLibrary } from './keys/library.ts';
import lanes from './lanes.lua';
import leases from './leases.lua';
import pace from './pace.lua';
import records from './records.lua';
import recover from './recover.lua';
import strings from './strings.lua';
import view from './view.lua';

/** In order: each part may use those before it. */
const library = [
  bullmq,
  strings,
  index,
  records,
  lanes,
  pace,
  leases,
  finish,
  cache,
  recover,
  capacity,
  view,
  keysLibrary,
].join('\n');

export class Script<Request, Result> {
  /** Only ties the two types to the script. */
  declare readonly signature?: (request: Request) => Result;
  readonly source: string;
  readonly sha: string;

  constructor(body: string, { checksFormat = true } = {}) {
    this.source = [base, checksFormat ? format : '', library, body].join('\n');
    this.sha = createHash('sha1').update(this.source).digest('hex');
  }
}

/** Lua encodes an empty list as `{}`. */
export type LuaList<T> = T[] | Record<string, never>;
export const listOf = <T>(list: LuaList<T>): T[] => (Array.isArray(list) ? list : []);
