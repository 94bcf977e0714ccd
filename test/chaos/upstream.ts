// The third-party API behind the relay. It is a process of its own, so that the load does not skew its clock.
// It adds `n` to each of `x`, and `GET /calls` says when each call came.
import { createServer } from 'node:http';
import { json } from 'node:stream/consumers';

const calls = [];

// A call may have lain unread while this process had no CPU, but not for more than three turns of its loop.
const turns = [Date.now(), Date.now(), Date.now()];
setInterval(() => {
  turns.shift();
  turns.push(Date.now());
}, 2);

createServer(async (request, response) => {
  if (request.url === '/calls') return response.end(JSON.stringify(calls));
  const call = { method: request.method, notBefore: turns[0], at: Date.now() };
  calls.push(call);
  const { x = [], ...labels } = await json(request).catch(() => ({}));
  Object.assign(call, labels);
  const body = JSON.stringify({ y: x.map((value) => value + call.n) });
  const reply = () => response.setHeader('content-type', 'application/json').end(body);
  // Long enough for faults to find calls in flight.
  setTimeout(reply, 30);
}).listen(Number(process.argv[2]), '127.0.0.1', () => console.log('listening'));
