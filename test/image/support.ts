import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { crc32 } from 'node:zlib';
import sharp from 'sharp';
import { onCleanUp } from '../support/processes.ts';

export const fixture = (name) => readFileSync(new URL(`../fixtures/image/${name}`, import.meta.url));
export const references = JSON.parse(fixture('references.json'));
export const dataUri = (bytes) => `data:application/octet-stream;base64,${bytes.toString('base64')}`;

export const plain = (background, { width = 8, height = 8, channels = 3 } = {}) =>
  sharp({ create: { width, height, channels, background } });

/** Eight files that each show `upright` once their EXIF orientation is applied. */
export async function inEveryOrientation(upright, format = 'png') {
  const { data, info } = await sharp(upright).raw().toBuffer({ resolveWithObject: true });
  const { width, height } = info;
  // Where the stored pixel at (column, row) belongs in the upright picture, by the EXIF standard.
  const places = [
    (column, row) => [column, row],
    (column, row) => [width - 1 - column, row],
    (column, row) => [width - 1 - column, height - 1 - row],
    (column, row) => [column, height - 1 - row],
    (column, row) => [row, column],
    (column, row) => [width - 1 - row, column],
    (column, row) => [width - 1 - row, height - 1 - column],
    (column, row) => [row, height - 1 - column],
  ];
  const files = places.map((place, index) => {
    const raw = index < 4 ? { width, height, channels: 3 } : { width: height, height: width, channels: 3 };
    const stored = Buffer.alloc(data.length).map((_, at) => {
      const pixel = Math.floor(at / 3);
      const [x, y] = place(pixel % raw.width, Math.floor(pixel / raw.width));
      return data[(y * width + x) * 3 + (at % 3)];
    });
    return sharp(stored, { raw })
      .withMetadata({ orientation: index + 1 })
      .toFormat(format)
      .toBuffer();
  });
  return Promise.all(files);
}

/** A PNG of about a hundred bytes whose header claims the given size. */
export async function claiming(width, height) {
  const file = await plain('red').png().toBuffer();
  file.writeUInt32BE(width, 16);
  file.writeUInt32BE(height, 20);
  file.writeUInt32BE(crc32(file.subarray(12, 29)), 29);
  return file;
}

/** A server of the test's own, on loopback. */
export async function listen(respond) {
  const seen = { connections: 0 };
  const server = createServer(respond).on('connection', () => seen.connections++);
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onCleanUp(() => server.close().closeAllConnections());
  const { port } = server.address();
  return { seen, port, url: `http://127.0.0.1:${port}` };
}
