// A chat in the terminal, through OpenAI's own client. Each line that you type is a turn.
import { createInterface } from 'node:readline';
import OpenAI from 'openai';

const client = new OpenAI({ baseURL: process.argv[2] ?? 'http://localhost:8080/v1', apiKey: 'unused' });
const messages = [];

for await (const content of createInterface({ input: process.stdin })) {
  messages.push({ role: 'user', content });
  const stream = client.chat.completions.stream({ model: 'chat', messages });
  stream.on('content', (text) => process.stdout.write(text));
  messages.push({ role: 'assistant', content: await stream.finalContent() });
  process.stdout.write('\n');
}
