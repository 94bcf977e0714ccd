// A model hub on loopback. As on the real one, large files redirect to a store on another origin.
import { createHash } from 'node:crypto';
import { once } from 'node:events';
import { createServer } from 'node:http';
import { folderWith, onCleanUp } from '../support/processes.ts';

const hash = (algorithm, ...parts) =>
  parts.reduce((sum, part) => sum.update(part), createHash(algorithm)).digest('hex');
const isLarge = (path) => /\.(onnx|data|safetensors)$/.test(path);
const PAGE = 3;

function entryOf([path, bytes]) {
  const entry = {
    type: 'file',
    path,
    size: bytes.length,
    oid: hash('sha1', `blob ${bytes.length}\0`, bytes),
  };
  return isLarge(path) ? { ...entry, lfs: { oid: hash('sha256', bytes), size: bytes.length } } : entry;
}

async function listen(handle) {
  const server = createServer(handle).listen(0, '127.0.0.1');
  await once(server, 'listening');
  onCleanUp(() => server.close().closeAllConnections());
  return { url: `http://127.0.0.1:${server.address().port}` };
}

/**
 * `repositories` holds files by path, by repository. Set `hub.token` to demand one, `hub.intercept` to
 * answer any request instead, and `hub.sendLarge` to send a large file's bytes badly.
 */
export async function startHub(repositories = {}) {
  const commits = new Map();
  const revisions = new Map();
  const hub = {
    requests: [],
    sendLarge: (response, bytes) => response.end(bytes),
    publish(id, files, revision = 'main') {
      const contents = Object.entries(files).map(([path, text]) => [path, Buffer.from(text)]);
      const commit = hash('sha1', id, JSON.stringify(contents.map(entryOf)));
      commits.set(commit, new Map(contents));
      revisions.set(`${id}@${revision}`, commit);
      return commit;
    },
    fetched: () => hub.requests.filter(({ file }) => file).map(({ file }) => file),
  };

  const store = await listen((request, response) => {
    const [, commit, file] = /^\/(\w+)\/(.*)/.exec(decodeURIComponent(request.url));
    const bytes = commits.get(commit).get(file);
    const from = hub.ignoresRange ? 0 : Number(/\d+/.exec(request.headers.range ?? '0'));
    hub.requests.push({ atStore: true, file, ...request.headers });
    response.writeHead(from ? 206 : 200, { 'content-length': bytes.length - from });
    hub.sendLarge(response, bytes.subarray(from));
  });

  const front = await listen((request, response) => {
    const { pathname, searchParams } = new URL(request.url, front.url);
    const seen = { path: pathname, ...request.headers };
    hub.requests.push(seen);
    if (hub.intercept?.(request, response)) return;
    if (hub.token && request.headers.authorization !== `Bearer ${hub.token}`)
      return response.writeHead(401).end();
    const parts = /^\/(?:api\/models\/)?(.+?)\/(revision|tree|resolve)\/([^/]+)\/?(.*)/.exec(pathname);
    const [, id, verb, revision, file] = parts.map(decodeURIComponent);
    const commit = revisions.get(`${id}@${revision}`) ?? revision;
    const files = commits.get(commit);
    if (!files) return response.writeHead(404).end();
    if (verb === 'revision') return response.end(JSON.stringify({ sha: commit }));
    if (verb === 'tree') {
      const from = Number(searchParams.get('cursor'));
      const link = `<${store.url}${pathname}?recursive=true&cursor=${from + PAGE}>; rel="next"`;
      response.writeHead(200, from + PAGE < files.size ? { link } : {});
      return response.end(JSON.stringify([...files].slice(from, from + PAGE).map(entryOf)));
    }
    if (isLarge(file))
      return response.writeHead(302, { location: `${store.url}/${commit}/${parts[4]}` }).end();
    seen.file = file;
    response.end(files.get(file));
  });

  for (const [id, files] of Object.entries(repositories)) hub.publish(id, files);
  const cache = folderWith();
  const environment = {
    HF_ENDPOINT: front.url,
    HF_HUB_CACHE: cache,
    HF_HUB_ETAG_TIMEOUT: '30',
    HOME: folderWith(),
  };
  return Object.assign(hub, { cache, environment });
}
