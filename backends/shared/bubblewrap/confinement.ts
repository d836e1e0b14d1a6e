import type { Watched } from '../../../src/base/host/machine.ts';
import { onceEach } from '../../../src/base/notices.ts';
import type { Network } from '../../../src/policy/types.ts';
import type { HostProxy, Target } from '../../contract.ts';
import { confinedHarms } from '../harms.ts';
import { Keeper } from '../init.ts';
import { type Generation, KeptSandbox, withRelay } from '../restarting-sandbox.ts';
import { complaintOf, explainFailure } from './failure.ts';
import { gather } from './inspect-host.ts';
import { pipesOf, planOf } from './plan.ts';
import type { ConfinementRequest, Features, Site } from './types.ts';

const ATTEMPTS = 4;

export function confinedTraits(network: Network): Pick<Target, 'enforced' | 'possibleHarms'> {
  return {
    enforced: { filesystem: true, network: network !== 'open', processes: true },
    possibleHarms: confinedHarms(network),
  };
}

/** What to try after a failure: fewer features, or the same ones if a path went away while it was being mounted. */
function featuresAfter(complaint: string, features: Features): Features | undefined {
  if (features.perms && complaint.startsWith('Unknown option --perms')) return { overlay: false, perms: false };
  if (features.overlay && /overlay/i.test(complaint)) return { ...features, overlay: false };
  return /^Can't (find source|create file|mkdir|bind mount|get type|open source)/.test(complaint)
    ? features
    : undefined;
}

/** A sandbox confined by bubblewrap. The real start is the only probe, so a machine where it works pays for none. */
export function confine(site: Site, request: ConfinementRequest, proxy?: HostProxy): KeptSandbox {
  const notice = onceEach(request.notice);
  let features: Features = { overlay: true, perms: true };
  let builds = 0;

  async function build(signal: AbortSignal): Promise<Generation> {
    for (let attempt = 1; ; attempt++) {
      const watched: Watched = new Map();
      const facts = await gather(site, request, watched);
      const relayFiles = proxy?.relayFiles() ?? [];
      const plan = planOf(facts, { ...site, network: request.network, relayFiles, features, build: builds++ });
      const keeper = new Keeper(await site.launch(plan), site.run, pipesOf(site));
      const failure = await keeper.started(signal);
      if (!failure) {
        for (const text of facts.notices) notice(text);
        return withRelay({ keeper, changed: () => site.changed(watched) }, proxy);
      }
      const next = attempt < ATTEMPTS && featuresAfter(complaintOf(failure.said), features);
      if (!next) throw await explainFailure(failure, site.machine);
      features = next;
    }
  }

  return new KeptSandbox(build, request.notice);
}
