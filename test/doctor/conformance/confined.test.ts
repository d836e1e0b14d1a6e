import { conformance } from '../../support/conformance.ts';
import { describeWith } from '../../support/needs.ts';

describeWith(['bubblewrap'], 'local, confined', () => {
  conformance(() => ({ backend: { type: 'local', sandbox: 'required' } }));
});
