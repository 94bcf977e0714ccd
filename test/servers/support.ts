import { readFileSync } from 'node:fs';
import OpenAI from 'openai';

export const files = { 'server.py': readFileSync(new URL('mock-server.py', import.meta.url)) };
export const mock = (settings = {}) => ({ command: ['python3', 'server.py', '{port}'], ...settings });
export const said = (content) => [{ role: 'user', content }];

export const openAiOf = ({ url }, apiKey = 'none') =>
  new OpenAI({ baseURL: `${url}/v1`, apiKey, maxRetries: 0 });

export async function all(stream) {
  const chunks = [];
  for await (const chunk of await stream) chunks.push(chunk);
  return chunks;
}

export const textOf = (chunks) =>
  chunks.map(({ choices: [choice] }) => choice?.delta?.content ?? choice?.text ?? '').join('');
