import { conformance, TOOL_ROWS } from '../../support/conformance.ts';
import { kubernetesLab } from '../../support/kubernetes-lab.ts';
import { describeWith } from '../../support/needs.ts';

describeWith(['kubernetes'], 'Kubernetes', () =>
  conformance(() => kubernetesLab(), { maySkip: [...TOOL_ROWS, 'I3', 'I8'] }),
);
