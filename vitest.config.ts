import { defineConfig } from 'vitest/config';

const textModules = {
  name: 'text-modules',
  transform: (text: string, id: string) =>
    /\.(lua|py)$/.test(id) ? { code: `export default ${JSON.stringify(text)}`, map: null } : undefined,
};

export default defineConfig({
  plugins: [textModules],
  test: {
    env: { ORT_DISABLE_TELEMETRY: '1', AWS_EC2_METADATA_DISABLED: 'true' },
    globalSetup: 'test/support/global-setup.ts',
    setupFiles: 'test/support/each-file.ts',
    testTimeout: 90_000,
    hookTimeout: 180_000,
    maxWorkers: 2,
    projects: [
      {
        extends: true,
        test: { name: 'quick', include: ['test/**/*.test.ts'], exclude: ['**/*.long.test.ts'] },
      },
      {
        extends: true,
        test: {
          name: 'long',
          include: ['test/**/*.long.test.ts'],
          testTimeout: 600_000,
          hookTimeout: 900_000,
        },
      },
    ],
  },
});
