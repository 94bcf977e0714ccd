// The command line and environment of a model server.
import type { Environment } from '../../../src/core/config/config.ts';
import { concurrencyOf } from '../../../src/core/config/models.ts';
import { engineEnvironment } from '../command.ts';
import type { EngineOptions } from '../engine.ts';
import { LOOPBACK } from './port.ts';

const LLAMA_SERVER = `llama-server --host ${LOOPBACK} --port {port} --parallel {concurrency}`.split(' ');
/** llama.cpp's own 8 GiB of past prompts would look like a leak, and have the engine restarted. */
const LLAMA_CACHE_MIB = '512';

export function serverCommand(options: EngineOptions, port: number): { command: string[]; env: Environment } {
  const { model, slice } = options;
  const values = { port, threads: slice.threads, concurrency: concurrencyOf(model.settings) };
  const fill = (word: string) =>
    word.replace(/\{(port|threads|concurrency)\}/g, (_, name: keyof typeof values) => String(values[name]));
  return {
    command: model.settings.command?.map(fill) ?? [...LLAMA_SERVER.map(fill), '--model', model.path],
    env: {
      LLAMA_ARG_CACHE_RAM: LLAMA_CACHE_MIB,
      // Or a server in Python would take its last words with it.
      PYTHONUNBUFFERED: '1',
      ...engineEnvironment(options),
      // llama.cpp counts the host's cores, and not those that it may use.
      LLAMA_ARG_THREADS: String(slice.threads),
    },
  };
}
