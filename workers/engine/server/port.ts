import { createSocket } from 'node:dgram';
import { once } from 'node:events';
import { type AddressInfo, createServer } from 'node:net';
import { readKernelFile } from '../../process/kernel-file.ts';

export const LOOPBACK = '127.0.0.1';
const TRIES_MAX = 100;

/**
 * A server may take minutes to bind its port. If another slice chose the same one meanwhile, one model would
 * answer for the other. So each holds its number as a UDP port too, which no TCP listener minds.
 */
export async function reservePort(): Promise<{ port: number; release(): void }> {
  for (let tries = 1; ; tries++) {
    const listener = createServer().listen(0, LOOPBACK);
    await once(listener, 'listening');
    const { port } = listener.address() as AddressInfo;
    const claim = createSocket('udp4').bind(port, LOOPBACK).unref();
    try {
      await once(claim, 'listening');
      return { port, release: () => claim.close() };
    } catch (error) {
      claim.close();
      if (tries === TRIES_MAX) throw error;
    } finally {
      await new Promise((resolve) => listener.close(resolve));
    }
  }
}

const readSockets = () => readKernelFile('/proc/net/tcp') + readKernelFile('/proc/net/tcp6');

/** Whether Linux shows a listener on `port` at 0.0.0.0 or ::. */
export function listensEverywhere(port: number, sockets = readSockets()): boolean {
  const hex = port.toString(16).toUpperCase().padStart(4, '0');
  return new RegExp(`: 0+:${hex} 0+:0000 0A `).test(sockets);
}
