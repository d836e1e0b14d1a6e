import { describeWith } from '../../support/needs.ts';
import { conformanceOn } from '../shared/cloud/behaviour.ts';
import { MACHINE_NEEDS } from '../shared/cloud/machine.ts';
import { startDaytona } from './stand-in.ts';

describeWith(MACHINE_NEEDS, 'daytona, against a stand-in', () => conformanceOn('daytona', startDaytona));
