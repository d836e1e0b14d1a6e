// The Modal driver. A sandbox there cannot sleep, so a session is saved as a snapshot of its files, and woken by
// making a new sandbox from that. A ledger on the host lists each session's snapshots.
import { readdir } from 'node:fs/promises';
import { join } from 'node:path';
import {
  cloudDriver,
  type Driver,
  type DriverContext,
  type FoundSandbox,
  identifySandbox,
  ownerLabel,
} from '../kit.ts';
import { ModalApi } from './api.ts';
import { networkOf, schema } from './options.ts';
import { ModalProvider } from './provider.ts';
import { deleteSnapshots, SessionLedger } from './snapshots.ts';

async function ledgersIn(root: string | undefined): Promise<Map<string, SessionLedger>> {
  const ledgers = new Map<string, SessionLedger>();
  if (root === undefined) return ledgers;
  for (const id of await readdir(root).catch(() => [])) {
    const ledger = new SessionLedger(join(root, id));
    if (await ledger.latest()) ledgers.set(id, ledger);
  }
  return ledgers;
}

/** Running sandboxes by their tags, and sleeping ones, of which only snapshots exist, by their ledgers. */
async function list(context: DriverContext): Promise<FoundSandbox[]> {
  const api = await ModalApi.connect(context);
  const tagged = await api.tagged(ownerLabel(context.owner));
  const ledgers = await ledgersIn(context.stateRoot);
  const running = tagged.flatMap(({ sandbox, tags }) => {
    const ours = identifySandbox(tags, context.owner);
    if (!ours) return [];
    const ledger = ledgers.get(ours.id);
    const remove = async (): Promise<void> => {
      await api.terminate(sandbox);
      if (ledger) await deleteSnapshots(api, ledger);
    };
    return [{ ...ours, running: true, remove }];
  });
  const sleeping = [...ledgers]
    .filter(([id]) => !running.some((each) => each.id === id))
    .map(([id, ledger]) => ({ id, session: null, running: false, remove: () => deleteSnapshots(api, ledger) }));
  return [...running, ...sleeping];
}

const modal: Driver = (reader) => {
  const options = reader.parse(schema);
  return cloudDriver({
    title: 'Modal',
    settings: options,
    check({ network, notice }) {
      if (networkOf(network).outboundDomainAllowlist?.length)
        notice('Modal lets the names in policy.network be reached only by TLS on port 443.');
    },
    connect: async (request) => new ModalProvider(await ModalApi.connect(request, request.progress), options, request),
    list,
  });
};

export default modal;
