// Every model that an upstream could take a call to name. Servers differ on repeated keys, letter case and
// encodings, so this looks for all readings, and gives up on a call that it cannot read in full.
import { decodeDocument, decodeText } from '../bytes.ts';
import { type JsonObject, memberOf, objectIn } from '../json.ts';
import { headerOf, isEncoded } from '../relay/headers.ts';
import type { UpstreamRequest } from '../relay/message.ts';
import { quote } from '../text.ts';

export type Call = Pick<UpstreamRequest, 'method' | 'path' | 'query' | 'headers' | 'body'>;

interface NamedModels {
  names: string[];
  /** One is where the upstream is sure to look, so it will not fall back on a default. */
  isStated: boolean;
  /** Why there may be more. */
  unreadable?: string;
}

const none: NamedModels = { names: [], isStated: false };
const unreadable = (why: string): NamedModels => ({ ...none, unreadable: why });

/** Go's parser ignores case, and others punctuation. */
const fold = (key: string) => key.toUpperCase().replace(/[^A-Z]/g, '');
const namesModel = /^(MODELS?|MODELID|DEPLOYMENTID|FALLBACKS)$/;
/** Under these, "model" is the caller's own data: a tool's argument, say. */
const holdsData = /^(MESSAGES|INPUTS?|CONTENTS|INSTANCES|METADATA|PROPERTIES|(INPUT|JSON)?SCHEMA)$/;

const collection = /^(models?|tunedmodels|deployments|engines|endpoints)$/i;
/** Google's `models/NAME:generateContent`. */
const action = /:(predict|[a-z]+[A-Z]\w*)$/;

function inPath(path: string): NamedModels {
  const segments = path.split('/').filter((segment) => segment !== '' && segment !== '.');
  const names: string[] = [];
  for (const [index, segment] of segments.entries()) {
    if (collection.test(segments[index - 1] ?? '')) {
      names.push(decodeURIComponent(segment).replace(action, ''));
    } else if (/[^\w.:~@=+,-]/.test(segment)) {
      return unreadable('its path has an escape or a sign that servers read differently');
    }
  }
  return { names, isStated: names.length > 0 };
}

const inFields = (fields: Iterable<[string, string]>): string[] =>
  [...fields].flatMap(([name, value]) => (namesModel.test(fold(name)) ? value : []));

/** Some servers also split at ";". */
const inQuery = (query: string) => inFields(new URLSearchParams(query.replaceAll(';', '&')));

function endOfString(text: string, start: number): number {
  let at = start + 1;
  while (text[at] !== '"') at += text[at] === '\\' ? 2 : 1;
  return at + 1;
}

/** `text` is valid JSON. It is scanned, because parsing keeps only the last of two equal keys. */
function inJsonText(text: string): string[] {
  const names: string[] = [];
  const colon = /\s*:\s*/y;
  // For each open object or list: what its current value is.
  const roles: ('model' | 'data' | 'other')[] = ['other'];
  for (let at = 0; at < text.length; at++) {
    const character = text[at];
    const role = roles.at(-1) ?? 'other';
    if (character === '{' || character === '[') roles.push(role);
    if (character === '}' || character === ']') roles.pop();
    if (character !== '"') continue;
    const [start, end] = [at, endOfString(text, at)];
    at = end - 1;
    colon.lastIndex = end;
    if (!colon.test(text)) {
      if (role === 'model') names.push(JSON.parse(text.slice(start, end)));
    } else if (roles.at(-2) !== 'data') {
      const key = fold(JSON.parse(text.slice(start, end)));
      roles[roles.length - 1] = namesModel.test(key) ? 'model' : holdsData.test(key) ? 'data' : 'other';
      // A second "model" that is null would mean the upstream's default.
      if (key === 'MODEL' && roles.length === 2 && text[colon.lastIndex] !== '"') names.push('');
    }
  }
  return names;
}

/** Anthropic's batches name a model in each request. */
function statesModel(json: JsonObject, path: string): boolean {
  const { requests } = json;
  const calls = path.endsWith('/batches') && Array.isArray(requests) && requests.length > 0 && requests;
  return (calls ? calls.map((each) => memberOf(each, 'params')) : [json]).every(
    (call) => typeof memberOf(call, 'model') === 'string',
  );
}

const plainPart = /^content-disposition: form-data; name="[\w.[\]-]+"(; filename="[^"\r\n\\]*")?\r$/gim;

async function inForm(type: string, body: Uint8Array): Promise<NamedModels> {
  const form = await new Response(body, { headers: { 'content-type': type } }).formData();
  const text = decodeText(body);
  const fields = [...form].map(([name, value]): [string, string] => [
    name,
    typeof value === 'string' ? value : '',
  ]);
  // No part may hide from this parser where another would find it, nor be named in two ways.
  const counts = [/content-disposition/gi, plainPart].map((pattern) => text.match(pattern)?.length ?? 0);
  if (counts.some((count) => count !== fields.length)) return unreadable('its form is not a plain one');
  return { names: inFields(fields), isStated: form.has('model') };
}

async function inBody({ path, headers, body }: Call): Promise<NamedModels> {
  if (body.length === 0) return none;
  if (isEncoded(headers)) return unreadable('its body is compressed');
  const type = headerOf(headers, 'content-type') ?? '';
  if (/charset(?!="?utf-?8\b)/i.test(type)) return unreadable('its body is not in UTF-8');
  if (/^multipart\/form-data; ?boundary=[^;,]+$/i.test(type)) return inForm(type, body);
  if (/multipart/i.test(type)) return unreadable('its form is not a plain one');

  // `curl -d` calls JSON a form, and a server may believe either.
  const asForm = /urlencoded/i.test(type) ? inQuery(decodeText(body)) : [];
  const json = objectIn(body);
  if (json)
    return { names: [...inJsonText(decodeDocument(body)), ...asForm], isStated: statesModel(json, path) };
  return /json/i.test(type)
    ? unreadable('its body is not a JSON object')
    : { names: asForm, isStated: false };
}

async function modelsNamedIn(call: Call): Promise<NamedModels> {
  try {
    const parts = [inPath(call.path), await inBody(call)];
    // Such as SageMaker's X-Amzn-SageMaker-Target-Model.
    const inHeaders = call.headers.flatMap(([name, value]) =>
      /-model(-name|-deployment)?$/.test(name) ? value : [],
    );
    return {
      names: [...parts.flatMap(({ names }) => names), ...inQuery(call.query), ...inHeaders],
      isStated: parts.some(({ isStated }) => isStated),
      unreadable: parts.find((part) => part.unreadable)?.unreadable,
    };
  } catch {
    return unreadable('its path or its form is malformed');
  }
}

/** Why a key that is held to `allowed` may not make the call. */
export async function refusalOfModels(call: Call, allowed: readonly string[]): Promise<string | undefined> {
  const { names, isStated, unreadable } = await modelsNamedIn(call);
  const other = names.find(
    (name) => !allowed.includes(name) && !allowed.includes(name.replace(/^models\//, '')),
  );
  if (other !== undefined) return `the call names ${quote(other)}`;
  if (unreadable) return `the call's model cannot be told, since ${unreadable}`;
  // Listing the models, or fetching a result, runs none.
  const onlyReads = ['GET', 'HEAD'].includes(call.method) && call.body.length === 0;
  return isStated || onlyReads ? undefined : 'the call names none';
}
