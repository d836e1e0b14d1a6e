import { describeWith } from '../../support/needs.ts';
import { conformanceOn } from '../shared/cloud/behaviour.ts';
import { MACHINE_NEEDS } from '../shared/cloud/machine.ts';
import { startVercel } from './stand-in.ts';

describeWith(MACHINE_NEEDS, 'vercel, against a stand-in', () => conformanceOn('vercel', startVercel));
