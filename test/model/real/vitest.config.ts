import { defineConfig } from 'vitest/config';
import baseFor from '../../../vitest.config.ts';

const base = baseFor({ mode: 'test' });

export default defineConfig({
  ...base,
  test: {
    ...base.test,
    include: ['test/model/real/real-servers.ts'],
    globalSetup: ['test/model/real/install.ts'],
    reporters: ['verbose'],
    testTimeout: 600_000,
    hookTimeout: 600_000,
  },
});
