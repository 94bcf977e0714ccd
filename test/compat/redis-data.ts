// Redis keys by type and base64 value. An RDB file or a DUMP would not load on an older Redis.

const base64 = (bytes) => bytes.toString('base64');
const pairs = (flat) => flat.flatMap((first, index) => (index % 2 ? [] : [[first, flat[index + 1]]]));

/** Each type is read as, and written from, a flat list. */
const types = {
  string: { read: async (client, key) => [await client.getBuffer(key)], write: 'SET' },
  list: { read: (client, key) => client.lrangeBuffer(key, 0, -1), write: 'RPUSH' },
  set: { read: (client, key) => client.smembersBuffer(key), write: 'SADD' },
  hash: {
    read: async (client, key) => Object.entries(await client.hgetallBuffer(key)).flat(),
    write: 'HSET',
  },
  zset: {
    async read(client, key) {
      const members = await client.zrangeBuffer(key, 0, -1);
      const scores = await client.zmscore(key, members);
      return members.flatMap((member, index) => [String(scores[index]), member]);
    },
    write: 'ZADD',
  },
  // As id and fields, with the fields in JSON.
  stream: {
    read: async (client, key) =>
      (await client.xrange(key, '-', '+')).flatMap(([id, fields]) => [id, JSON.stringify(fields)]),
  },
};

/** Nothing else may be writing. */
export async function saveKeys(client) {
  const saved = [];
  for (const key of (await client.keys('*')).sort()) {
    const [type, ttl] = [await client.type(key), await client.pttl(key)];
    const values = type === 'none' ? [] : await types[type].read(client, key);
    // It expired meanwhile.
    if (ttl === -2 || (ttl >= 0 && !(await client.exists(key)))) continue;
    const expiresAt = ttl >= 0 ? Date.now() + ttl : undefined;
    saved.push({ key, type, expiresAt, values: values.map((value) => base64(Buffer.from(value))) });
  }
  return saved;
}

/**
 * No time is moved, so what has expired since is dropped, as by a Redis that was off all this while.
 * The one edit is `from` to `to` in values, of equal length so that MessagePack's lengths stay true.
 */
export async function loadKeys(client, saved, { from, to }) {
  if (from.length !== to.length) throw new Error(`${to} is not as long as ${from}.`);
  const decode = (text) =>
    Buffer.from(Buffer.from(text, 'base64').toString('latin1').replaceAll(from, to), 'latin1');
  for (const { key, type, expiresAt, values } of saved) {
    const items = values.map(decode);
    if (type !== 'stream') await client.call(types[type].write, key, ...items);
    else for (const [id, fields] of pairs(items)) await client.xadd(key, id, ...JSON.parse(fields));
    if (expiresAt) await client.pexpireat(key, expiresAt);
  }
}
