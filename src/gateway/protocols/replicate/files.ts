// /v1/files, where both of Replicate's clients put file inputs before they create a prediction.
import { type Context, Hono } from 'hono';
import { z } from 'zod';
import { sha256Hex } from '../../../core/bytes.ts';
import { invalidInput } from '../../../core/errors.ts';
import type { StoredFile } from '../../../core/files.ts';
import { isJsonObject, type JsonObject, parseJson } from '../../../core/json.ts';
import { clip, describe, formatBytes } from '../../../core/text.ts';
import type { Gateway } from '../../gateway.ts';
import { authenticate } from '../../http/auth.ts';
import { readBody } from '../../http/body.ts';
import { jsonReply, originOf } from '../../http/reply.ts';
import { cursor, validate } from '../../http/validation.ts';
import { type Field, readMultipart } from '../../inputs/form.ts';

/** These come back on every listing. */
const METADATA_BYTES_MAX = 16 * 1024;
const LABEL_LENGTH_MAX = 255;

export const listFilesSchema = z.object({ cursor });

function fileObjectOf(file: StoredFile, origin: string) {
  return {
    id: file.id,
    name: file.name,
    content_type: file.contentType,
    size: file.size,
    etag: file.sha256,
    checksums: { sha256: file.sha256 },
    metadata: file.metadata,
    created_at: new Date(file.createdAt),
    expires_at: new Date(file.expiresAt),
    urls: { get: `${origin}/v1/files/${file.id}` },
  };
}

function metadataOf(field: Field | undefined): JsonObject {
  if (!field) return {};
  const { length } = field.content;
  if (length > METADATA_BYTES_MAX)
    throw invalidInput('metadata', `at most ${formatBytes(METADATA_BYTES_MAX)}`, formatBytes(length));
  const metadata = parseJson(field.content, 'metadata');
  if (!isJsonObject(metadata)) throw invalidInput('metadata', 'an object', describe(metadata));
  return metadata;
}

async function upload(c: Context, gateway: Gateway): Promise<Response> {
  const { name: owner, allowance } = authenticate(c, gateway);
  const fields = await readMultipart(c.req.header('content-type') ?? '', await readBody(c, gateway));
  const part = fields.find(({ name }) => name === 'content');
  if (part?.filename === undefined) throw invalidInput('content', 'a file', part ? 'text' : 'nothing');
  const details = {
    name: clip(part.filename, LABEL_LENGTH_MAX),
    contentType: clip(part.contentType, LABEL_LENGTH_MAX) || 'application/octet-stream',
    sha256: await sha256Hex(part.content),
    metadata: metadataOf(fields.find(({ name }) => name === 'metadata')),
  };
  const file = await gateway.store(c).files.add(owner, allowance.maxBytes, details, part.content);
  return jsonReply(fileObjectOf(file, originOf(c, gateway)), 201);
}

export function fileRoutes(gateway: Gateway): Hono {
  return new Hono()
    .post('/v1/files', (c) => upload(c, gateway))
    .get('/v1/files', async (c) => {
      const { name } = authenticate(c, gateway);
      const { cursor } = validate(listFilesSchema, c.req.query());
      const { files, next } = await gateway.store(c).files.list(name, cursor ? Number(cursor) : undefined);
      const origin = originOf(c, gateway);
      return jsonReply({
        previous: null,
        next: next === undefined ? null : `${origin}/v1/files?cursor=${next}`,
        results: files.map((file) => fileObjectOf(file, origin)),
      });
    })
    .get('/v1/files/:id', async (c) => {
      const file = await gateway.store(c).files.describe(authenticate(c, gateway).name, c.req.param('id'));
      return jsonReply(fileObjectOf(file, originOf(c, gateway)));
    })
    .delete('/v1/files/:id', async (c) => {
      await gateway.store(c).files.delete(authenticate(c, gateway).name, c.req.param('id'));
      return new Response(null, { status: 204 });
    });
}
