// A job's whole input and output.
import { useEffect, useState } from 'preact/hooks';
import { formatBytes } from '../../../../core/text.ts';
import type { JobDetail } from '../../../openapi/job-replies.ts';
import { request } from '../api.ts';
import { indented, parseExactly, prettyJson } from '../json.ts';
import { Action } from '../parts/action.tsx';
import { Problem } from '../parts/basics.tsx';
import { download, SHOWN_LENGTH_MAX, TextBlock } from '../parts/text-block.tsx';

/** A relayed call, or its reply. */
interface HttpMessage {
  method?: string;
  path?: string;
  query?: string;
  status?: number;
  headers: Record<string, string | string[]>;
  body: string;
  encoding: 'utf8' | 'base64';
}

function httpText({ method, path, query, status, headers, body, encoding }: HttpMessage): string {
  const start = method
    ? `${method} ${path || '/'}${query ? `?${query.replace(/^\?/, '')}` : ''}`
    : `HTTP ${status}`;
  const lines = Object.entries(headers).flatMap(([name, values]) =>
    [values].flat().map((value) => `${name}: ${value}`),
  );
  return [start, ...lines, '', encoding === 'base64' ? `In base64: ${body}` : indented(body)].join('\n');
}

/** Undefined for bytes that are not text. */
async function readInput(path: string, isRelayed: boolean): Promise<string | undefined> {
  const response = await request(path);
  const type = response.headers.get('content-type') ?? '';
  if (!/json|text/.test(type)) return undefined;
  const text = await response.text();
  if (isRelayed) return httpText(parseExactly(text) as HttpMessage);
  return type.includes('json') ? indented(text) : text;
}

export function Input({ job: { id, input, input_bytes, input_kept, upstream } }: { job: JobDetail }) {
  const [text, setText] = useState<string>();
  const [error, setError] = useState<Error>();
  const path = `v1/predictions/${id}/input`;
  const isRead = input === undefined && input_kept && input_bytes <= SHOWN_LENGTH_MAX;
  useEffect(() => {
    if (isRead) readInput(path, upstream !== null).then(setText, setError);
  }, [isRead, path, upstream]);

  const shown = input === undefined ? text : prettyJson(input);
  if (shown !== undefined) return <TextBlock text={shown} name={`${id}-input.txt`} />;
  if (!input_kept) return <p class="empty">It had {formatBytes(input_bytes)}, and is not kept.</p>;
  const save = async () => download(`${id}-input`, await (await request(path, { signal: null })).blob());
  return (
    <div class="controls">
      <Action run={save}>Save the input ({formatBytes(input_bytes)})</Action>
      <Problem error={error} />
    </div>
  );
}

export function Output({ job: { id, output, upstream, completed_at } }: { job: JobDetail }) {
  if (output === null || output === undefined)
    return <p class="empty">{completed_at ? 'None.' : 'None yet.'}</p>;
  return (
    <TextBlock
      text={upstream ? httpText(output as HttpMessage) : prettyJson(output)}
      name={`${id}-output.txt`}
    />
  );
}
