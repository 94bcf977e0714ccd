// NVIDIA's perf_analyzer, from its wheel.
import { chmodSync } from 'node:fs';
import { join } from 'node:path';
import { installed, run } from './support.ts';

const WHEEL = 'perf-analyzer==2.60.0';
const GLIBC_MINOR = 38;

const isGlibcNewEnough = () =>
  Number(process.report.getReport().header.glibcVersionRuntime?.split('.')[1]) >= GLIBC_MINOR;

/** Its command line. Where the system's glibc is too old for it, it runs on conda-forge's. */
export async function perfAnalyzer(python) {
  const platform = `manylinux_2_${GLIBC_MINOR}_x86_64`;
  const wheel = await installed(WHEEL.replace('==', '-'), (folder) =>
    run(python, [
      '-m',
      'pip',
      'install',
      '-q',
      '--no-deps',
      '--platform',
      platform,
      '--target',
      folder,
      WHEEL,
    ]),
  );
  const program = join(wheel, 'perf_analyzer/bin/perf_analyzer');
  chmodSync(program, 0o755);
  if (isGlibcNewEnough()) return [program];

  const runtime = await installed('glibc-2.39', (folder) =>
    run('micromamba', [
      'create',
      '-qy',
      '-p',
      folder,
      '-c',
      'conda-forge',
      'sysroot_linux-64=2.39',
      'libstdcxx',
    ]),
  );
  const libraries = join(runtime, 'x86_64-conda-linux-gnu/sysroot/lib64');
  return [
    join(libraries, 'ld-linux-x86-64.so.2'),
    '--library-path',
    `${libraries}:${join(runtime, 'lib')}`,
    program,
  ];
}
