// Makes a fresh clone runnable: installs the locked dependencies if they changed, then builds.
import { execFileSync } from 'node:child_process';
import { createHash } from 'node:crypto';
import { existsSync, readFileSync, writeFileSync } from 'node:fs';

const stampFile = 'node_modules/.sluice-lock-hash';
const lockHash = createHash('sha256').update(readFileSync('package-lock.json')).digest('hex');

if (!existsSync(stampFile) || readFileSync(stampFile, 'utf8') !== lockHash) {
  // No dependency needs its install script; onnxruntime-node's would fetch CUDA libraries.
  execFileSync('npm', ['ci', '--ignore-scripts', '--include=dev', '--no-audit', '--no-fund'], {
    stdio: 'inherit',
  });
  writeFileSync(stampFile, lockHash);
}
await import('./build.mjs');
