import sharp from 'sharp';
import { beforeAll, expect, test } from 'vitest';
import { writeOnnx } from '../../scripts/onnx-writer.ts';
import { startSluice } from '../support/sluice.ts';
import { claiming, dataUri, fixture, inEveryOrientation, listen, plain } from './support.ts';

/** Names the strongest colour at each of the four pixels of a 2 × 2 image. */
const corners = {
  'corners/model.onnx': writeOnnx({
    inputs: [['pixel_values', 'float32', ['batch', 3, 2, 2]]],
    outputs: [['logits', 'float32', ['batch', 12]]],
    nodes: [['Flatten', ['pixel_values'], ['logits']]],
  }),
  'corners/config.json': JSON.stringify({
    architectures: ['ViTForImageClassification'],
    model_type: 'vit',
    id2label: {
      ...['red', 'green', 'blue'].flatMap((colour) => [0, 1, 2, 3].map((at) => `${colour} ${at}`)),
    },
  }),
  'corners/preprocessor_config.json': JSON.stringify({ size: 2 }),
};

const cat = fixture('cat.jpg');
let sluice;
let allowed;
let forbidden;

beforeAll(async () => {
  forbidden = await listen((_, reply) => reply.end(cat));
  allowed = await listen(({ url }, reply) => {
    if (url === '/cat') reply.end(cat);
    else if (url === '/moved') reply.writeHead(302, { location: forbidden.url }).end();
    else if (url === '/huge') reply.end(Buffer.alloc(33 * 2 ** 20));
    else if (url === '/dropped') reply.write(cat.subarray(0, 99), () => reply.destroy());
    else reply.writeHead(404).end();
  });
  sluice = await startSluice('serve', {
    files: corners,
    config: {
      slices: { count: 1 },
      models: { corners: { source: './corners' } },
      webhooks: { allow: [`127.0.0.1:${allowed.port}`] },
    },
  });
});

const classify = (image) =>
  sluice.predict('corners', { image: typeof image === 'string' ? image : dataUri(image) });

test('bytes, a data URI and a URL give the same five labels, best first', async () => {
  const { body } = await sluice.predict('corners', cat, { 'content-type': 'image/jpeg' });
  expect(body).toHaveLength(5);
  expect(body).toEqual(body.toSorted((a, b) => b.score - a.score));
  expect((await classify(cat)).body).toEqual(body);
  expect((await classify(`${allowed.url}/cat`)).body).toEqual(body);
});

test('the published example is a sound input', async () => {
  await classify(cat);
  const [{ example }] = (await sluice.get('/v1/models')).body.data;
  expect((await sluice.predict('corners', example)).status).toBe(200);
});

test('all eight EXIF orientations give the same prediction', async () => {
  const pixels = Buffer.from([0, 0, 0, 255, 0, 0, 0, 0, 200, 0, 0, 0]);
  const raw = { width: 2, height: 2, channels: 3 };
  const upright = await sharp(pixels, { raw })
    .resize(48, 32, { fit: 'fill', kernel: 'nearest' })
    .png()
    .toBuffer();
  for (const { body } of await Promise.all((await inEveryOrientation(upright, 'jpeg')).map(classify))) {
    expect(body.slice(0, 2).map(({ label }) => label)).toEqual(['red 1', 'blue 2']);
  }
});

test('images of every colour type get the same answers together as alone', async () => {
  const encoders = [
    plain('grey').toColourspace('b-w').png(),
    plain('#8888', { channels: 4 }).toColourspace('b-w').png(),
    plain('#00f8', { channels: 4 }).png(),
    plain('lime').png({ palette: true }),
    plain('blue').toColourspace('rgb16').png(),
    plain('red').toColourspace('cmyk').jpeg(),
  ];
  const images = await Promise.all(encoders.map((encoder) => encoder.toBuffer()));
  const together = (await Promise.all(images.map(classify))).map(({ body }) => body);
  for (const [index, image] of images.entries())
    expect((await classify(image)).body).toEqual(together[index]);
  expect(together.slice(2).map(([best]) => best.label.split(' ')[0])).toEqual([
    'blue',
    'green',
    'blue',
    'red',
  ]);
});

test('harmful images get a result or a 422, and their neighbours are unaffected', async () => {
  const png = fixture('camera.png');
  const refused = [
    [cat.subarray(0, cat.length / 2), /JPEG file is damaged or cut off/],
    [png.subarray(0, png.length / 2), /PNG file is damaged or cut off/],
    [Buffer.alloc(0), /empty file/],
    [await claiming(60_000, 60_000), /60000 × 60000 .* max_pixels/],
    [await claiming(1, 40_000_000), /side of more than 65535/],
    [Buffer.from('<svg xmlns="http://www.w3.org/2000/svg" width="9" height="9"/>'), /expected one of JPEG/],
    ['data:image/png,abc', /base64/],
    ['/etc/hostname', /data URI or an http/],
  ];
  const odd = [plain('red', { width: 1, height: 1 }), plain('red', { width: 1, height: 30_000 })];
  const sound = [...(await Promise.all(odd.map((image) => image.png().toBuffer()))), ...Array(20).fill(cat)];
  const hooks = sluice.pidsOf('/hooks.js');

  const replies = await Promise.all([...refused.map(([image]) => image), ...sound].map(classify));
  expect(replies.map(({ status, body }) => [status, body.detail])).toEqual([
    ...refused.map(([, reason]) => [422, expect.stringMatching(reason)]),
    ...sound.map(() => [200, undefined]),
  ]);
  expect(sluice.pidsOf('/hooks.js')).toEqual(hooks);
});

test.each([
  ['/missing?token=secret', /answered 404/],
  ['/moved', /Redirects are not followed/],
  ['/huge', /larger than 32 MiB/],
  ['/dropped', /could not be fetched/],
])('the URL %s is refused with its reason', async (path, reason) => {
  const { status, text } = await classify(allowed.url + path);
  expect([status, text]).toEqual([422, expect.stringMatching(reason)]);
  expect(text).not.toContain('secret');
  expect(forbidden.seen.connections).toBe(0);
});

test('a private address that is not allowed gets no connection', async () => {
  const { status, body } = await classify(forbidden.url);
  expect([status, body.detail]).toEqual([422, expect.stringContaining('webhooks.allow')]);
  expect(forbidden.seen.connections).toBe(0);
});
