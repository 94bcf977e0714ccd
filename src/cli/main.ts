#!/usr/bin/env node
import { Command } from 'commander';
import manifest from '../../package.json' with { type: 'json' };
import { SetupError } from '../core/errors.ts';

const environment = process.env;
const sluice = new Command('sluice')
  .description(manifest.description)
  .version(manifest.version)
  .showHelpAfterError('Add --help to see the options.');

const withSettings = (command: Command) =>
  command
    .option('-c, --config <FILE>', 'the settings (default: ./sluice.toml)')
    .option('--redis <URL>', 'the Redis or Valkey to use');
const withAddress = (command: Command) =>
  withSettings(command)
    .option('-p, --port <PORT>', 'the port to listen on (default: 8080)')
    .option('--host <ADDRESS>', 'the address to listen on (default: 127.0.0.1)');

// Each command loads its own code, so that none pays for another's dependencies.

withAddress(sluice.command('serve'))
  .description('run the gateway, the workers and, unless one is given, a Redis')
  .argument('[MODEL...]', 'an .onnx file, a folder, or hf:owner/repo')
  .action(async (models, flags) => (await import('./serve.ts')).serve({ ...flags, models }, environment));

withAddress(sluice.command('gateway'))
  .description('run only the HTTP side, which holds no state and loads no model')
  .action(async (flags) => (await import('./gateway.ts')).gateway(flags, environment));

withSettings(sluice.command('worker'))
  .description('run only the workers: slices, relay and webhook sender')
  .option('--ready-file <FILE>', 'write this file each second while the host can serve, for a probe')
  .argument('[MODEL...]', 'an .onnx file, a folder, or hf:owner/repo')
  .action(async (models, flags) => (await import('./worker.ts')).worker({ ...flags, models }, environment));

try {
  await sluice.parseAsync();
} catch (error) {
  console.error(error instanceof SetupError ? `sluice: ${error.message}` : error);
  // Whatever was started is bound to this process, and ends with it.
  process.exit(1);
}
