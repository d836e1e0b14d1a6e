import { describe } from 'vitest';
import { conformance, WATCHED_ROWS } from '../../support/conformance.ts';

describe('local, unconfined', () => {
  conformance(() => ({ backend: { type: 'local', sandbox: 'off' } }), {
    maySkip: [...WATCHED_ROWS, 'I3', ...(process.getuid() === 0 ? ['F7'] : [])],
    bulk: false,
  });
});
