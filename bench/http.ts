// A bare HTTP/1.1 client. The load generator shares its cores with the server, so it must cost little.
import { connect } from 'node:net';

export function requestBytes(method, path, body = '', headers = {}) {
  const payload = Buffer.from(
    typeof body === 'string' || ArrayBuffer.isView(body) ? body : JSON.stringify(body),
  );
  const all = {
    host: 'localhost',
    'content-type': 'application/json',
    'content-length': payload.length,
    ...headers,
  };
  const lines = Object.entries(all).map(([name, value]) => `${name}: ${value}\r\n`);
  return Buffer.concat([Buffer.from(`${method} ${path} HTTP/1.1\r\n${lines.join('')}\r\n`), payload]);
}

function unchunk(bytes, start) {
  const chunks = [];
  for (let at = start; ; ) {
    const lineEnd = bytes.indexOf('\r\n', at);
    const size = Number.parseInt(bytes.toString('latin1', at, lineEnd), 16);
    if (lineEnd < 0 || bytes.length < lineEnd + size + 4) return null;
    if (size === 0) return Buffer.concat(chunks);
    chunks.push(bytes.subarray(lineEnd + 2, lineEnd + 2 + size));
    at = lineEnd + size + 4;
  }
}

/** Null until the whole reply has come. */
function parseReply(bytes) {
  const headEnd = bytes.indexOf('\r\n\r\n');
  if (headEnd < 0) return null;
  const head = bytes.toString('latin1', 0, headEnd);
  const length = /\ncontent-length: *(\d+)/i.exec(head)?.[1];
  const start = headEnd + 4;
  if (length !== undefined && bytes.length < start + Number(length)) return null;
  const body = length === undefined ? unchunk(bytes, start) : bytes.subarray(start);
  return body && { status: Number(head.slice(9, 12)), head, body };
}

const NO_REPLY = { status: 0, head: '', body: Buffer.alloc(0) };

/** Keep-alive connections to one loopback port, as many as there are calls at once. */
export class Connections {
  #idle = [];
  #all = new Set();

  constructor(readonly port) {}

  /** Gives `{status, head, body}`. Status 0 is a broken connection, or hanging up after `timeoutMs`. */
  send(request, timeoutMs?) {
    const line = this.#idle.pop() ?? this.#open();
    return new Promise((resolve) => {
      const timer = timeoutMs && setTimeout(() => line.socket.destroy(), timeoutMs);
      line.resolve = (reply) => {
        clearTimeout(timer);
        line.resolve = undefined;
        resolve(reply);
      };
      line.socket.write(request);
    });
  }

  close() {
    for (const { socket } of this.#all) socket.destroy();
  }

  #open() {
    const line = {
      socket: connect({ port: this.port, host: '127.0.0.1', noDelay: true }),
      resolve: undefined,
    };
    let received;
    this.#all.add(line);
    line.socket.on('error', () => {});
    line.socket.on('close', () => {
      this.#all.delete(line);
      this.#idle = this.#idle.filter((other) => other !== line);
      line.resolve?.(NO_REPLY);
    });
    line.socket.on('data', (chunk) => {
      received = received ? Buffer.concat([received, chunk]) : chunk;
      const reply = parseReply(received);
      if (!reply) return;
      received = undefined;
      if (/\nconnection: *close/i.test(reply.head)) line.socket.destroy();
      else this.#idle.push(line);
      line.resolve?.(reply);
    });
    return line;
  }
}
