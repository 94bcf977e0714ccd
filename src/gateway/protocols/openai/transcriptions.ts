// /v1/audio/transcriptions.
import type { Context } from 'hono';
import { z } from 'zod';
import type { ModelEntry } from '../../../core/catalogue.ts';
import { invalidInput } from '../../../core/errors.ts';
import { encodeJson, parseJson } from '../../../core/json.ts';
import { quote } from '../../../core/text.ts';
import type { Gateway } from '../../gateway.ts';
import { readBody } from '../../http/body.ts';
import { readSubmitContext } from '../../http/context.ts';
import { jsonReply } from '../../http/reply.ts';
import { text, unsupported, validate } from '../../http/validation.ts';
import { strictText } from '../../inputs/encodings.ts';
import { dataUriOf } from '../../inputs/file-input.ts';
import { readMultipart } from '../../inputs/multipart.ts';
import { callModel, findModel, taskOf } from '../../submit/models.ts';
import { parseReference, resolveReference } from '../../submit/references.ts';

const FORMATS = ['json', 'text', 'verbose_json', 'srt', 'vtt'] as const;

export const transcriptionRequestSchema = z.object({
  file: text('an audio file').meta({ format: 'binary' }),
  model: text("a model's name"),
  language: z.string().optional().describe('As ISO 639-1. By default, it is detected.'),
  prompt: z.string().optional(),
  response_format: z.enum(FORMATS, { error: `one of ${FORMATS.join(', ')}` }).default('json'),
  temperature: z
    .string()
    .regex(/^0(\.0*)?$/, { error: '0, since Sluice does not sample' })
    .optional(),
  stream: z.literal('false', { error: 'false, since a transcript is given whole' }).optional(),
  'timestamp_granularities[]': z.literal('segment', { error: '"segment"' }).optional(),
  'include[]': unsupported('nothing, since Sluice gives no log probabilities'),
});

const transcriptSchema = z.object({
  text: z.string(),
  duration: z.number().optional(),
  language: z.string().nullish(),
  chunks: z.array(z.object({ text: z.string(), timestamp: z.tuple([z.number(), z.number()]) })).optional(),
});
type Chunks = NonNullable<z.output<typeof transcriptSchema>['chunks']>;

export async function decodeTranscriptionRequest(body: Uint8Array, contentType: string) {
  const fields = new Map<string, string>();
  for (const field of await readMultipart(contentType, body)) {
    const { name, content, filename } = field;
    if (name === 'file' && filename === undefined) throw invalidInput('file', 'an audio file', 'text');
    const value = name === 'file' ? dataUriOf(field) : strictText(content, name);
    // Values of a repeated field are joined, so that one which is refused cannot hide behind the next.
    if (value) fields.set(name, fields.has(name) && name !== 'file' ? `${fields.get(name)},${value}` : value);
  }
  const request = validate(transcriptionRequestSchema, Object.fromEntries(fields));
  const { file: audio, model, language, prompt, response_format: format } = request;
  const isTimed = format !== 'json' && format !== 'text';
  return {
    model,
    format,
    payload: encodeJson({ audio, language, prompt, return_timestamps: isTimed || undefined }),
  };
}

function subtitles(chunks: Chunks, format: 'srt' | 'vtt'): string {
  const clock = (seconds: number) =>
    new Date(Math.round(seconds * 1000))
      .toISOString()
      .slice(11, 23)
      .replace('.', format === 'srt' ? ',' : '.');
  const cues = chunks.map(({ text, timestamp }, index) => {
    const line = text.replace(/\s+/g, ' ');
    const times = timestamp.map(clock).join(' --> ');
    if (format === 'srt') return `${index + 1}\n${times}\n${line}\n\n`;
    return `${times}\n${line.replaceAll('&', '&amp;').replaceAll('<', '&lt;').replaceAll('>', '&gt;')}\n\n`;
  });
  return (format === 'vtt' ? 'WEBVTT\n\n' : '') + cues.join('');
}

/** The user's own code will do as well, if it takes and gives what the task does. */
function requireTranscriber(model: ModelEntry): void {
  const task = taskOf(model);
  if (task === 'automatic-speech-recognition' || task === 'custom') return;
  throw invalidInput('model', 'a speech recognition model', `${quote(model.name)}, whose task is ${task}`);
}

export async function createTranscription(c: Context, gateway: Gateway): Promise<Response> {
  const context = readSubmitContext(c, gateway);
  const body = await readBody(c, gateway, context.caller.name);
  const contentType = c.req.header('content-type') ?? '';
  const { format, payload, ...request } = await context.runStep(
    body.length,
    decodeTranscriptionRequest,
    body,
    contentType,
  );
  const model = await resolveReference(context, parseReference(request.model));
  requireTranscriber(await findModel(context, model));
  const { output, headers } = await callModel(context, { model, format: 'json', payload });

  const transcript = transcriptSchema.safeParse(parseJson(output)).data;
  if (!transcript) throw invalidInput('model', 'one that gives {"text": …}', 'another kind of output');
  const { text, duration, language, chunks } = transcript;
  const plain = (content: string) =>
    new Response(content, { headers: { 'content-type': 'text/plain; charset=utf-8', ...headers } });
  const usage = duration === undefined ? undefined : { type: 'duration', seconds: Math.ceil(duration) };
  if (format === 'json') return jsonReply({ text, usage }, 200, headers);
  if (format === 'text') return plain(`${text}\n`);
  if (!chunks) throw invalidInput('response_format', 'json or text, since this model gives no times', format);
  if (format !== 'verbose_json') return plain(subtitles(chunks, format));
  const segments = chunks.map(({ text, timestamp: [start, end] }, id) => ({ id, start, end, text }));
  return jsonReply({ task: 'transcribe', language, duration, text, segments, usage }, 200, headers);
}
