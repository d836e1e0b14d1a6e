import type { V1SelfSubjectAccessReview } from '@kubernetes/client-node';
import { type Finding, messageOf, type SandboxRequest } from '../kit.ts';
import { Cluster, GRANT_ROLE } from './cluster.ts';
import type { KubernetesOptions } from './options.ts';

const NEEDS = [
  { group: 'batch', resource: 'jobs', verbs: ['create', 'get', 'list', 'patch', 'delete'] },
  { group: '', resource: 'pods', verbs: ['get', 'list'] },
  { group: '', resource: 'pods', subresource: 'exec', verbs: ['get', 'create'] },
  { group: '', resource: 'events', verbs: ['list'] },
];
const NEEDS_WITHOUT_NETWORK = [
  ...NEEDS,
  { group: 'networking.k8s.io', resource: 'networkpolicies', verbs: ['create'] },
];

export async function diagnose(options: KubernetesOptions, request: SandboxRequest): Promise<Finding[]> {
  try {
    const cluster = await Cluster.connect(options, request);
    const { namespace, server } = cluster;
    const questions = (request.network === 'none' ? NEEDS_WITHOUT_NETWORK : NEEDS).flatMap(({ verbs, ...what }) =>
      verbs.map(async (verb) => {
        const path = '/apis/authorization.k8s.io/v1/selfsubjectaccessreviews';
        const spec = { resourceAttributes: { namespace, verb, ...what } };
        const review = await cluster.call<V1SelfSubjectAccessReview>('POST', path, { spec });
        return review?.status?.allowed ? [] : [`${verb} ${what.resource}${'subresource' in what ? '/exec' : ''}`];
      }),
    );
    const missing = (await Promise.all(questions)).flat();
    if (missing.length === 0)
      return [{ level: 'ok', text: `Kubernetes at ${server} lets you run pods in ${namespace}` }];
    return [{ level: 'error', text: `In namespace ${namespace} you may not ${missing.join(', ')}`, fix: GRANT_ROLE }];
  } catch (error) {
    return [{ level: 'error', text: messageOf(error) }];
  }
}
