import { redisServerPath } from './redis.ts';

/** Installs a Redis once, before test files could race to do it. */
export default async function setup() {
  await redisServerPath();
}
