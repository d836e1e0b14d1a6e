import { describe } from 'vitest';
import { conformance } from '../../support/conformance.ts';

describe('local, unconfined', () => {
  conformance(() => ({ backend: { type: 'local', sandbox: 'off' } }), {
    maySkip: ['I3', ...(process.getuid() === 0 ? ['F7'] : [])],
    bulk: false,
  });
});
