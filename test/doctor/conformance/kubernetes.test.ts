import { conformance } from '../../support/conformance.ts';
import { kubernetesLab } from '../../support/kubernetes-lab.ts';
import { describeWith } from '../../support/needs.ts';

describeWith(['kubernetes'], 'Kubernetes', () => conformance(() => kubernetesLab(), { maySkip: ['I3', 'I8'] }));
