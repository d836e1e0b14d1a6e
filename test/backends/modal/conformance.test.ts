import { conformance, WATCHED_ROWS } from '../../support/conformance.ts';
import { describeWith } from '../../support/needs.ts';
import { MACHINE_NEEDS } from '../shared/cloud/machine.ts';
import { ModalStandIn } from './stand-in.ts';

describeWith(MACHINE_NEEDS, 'Modal, against its stand-in', () =>
  conformance(
    async () => {
      const cloud = await ModalStandIn.start();
      return { backend: { type: 'modal', lease: 6 }, env: cloud.env, remove: () => cloud.close() };
    },
    { maySkip: [...WATCHED_ROWS, 'I3', 'I8'] },
  ),
);
