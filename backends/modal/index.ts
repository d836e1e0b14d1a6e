// The Modal driver. A sandbox there cannot sleep, so a session is saved as a snapshot of its files, and woken by
// making a new sandbox from that. A log on the host lists each session's snapshots.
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
import { deleteSnapshots, SnapshotLog } from './snapshots.ts';

async function logsIn(root: string | undefined): Promise<Map<string, SnapshotLog>> {
  const logs = new Map<string, SnapshotLog>();
  if (root === undefined) return logs;
  for (const id of await readdir(root).catch(() => [])) {
    const log = new SnapshotLog(join(root, id));
    if (await log.latest()) logs.set(id, log);
  }
  return logs;
}

/** Running sandboxes by their tags, and sleeping ones, of which only snapshots exist, by their logs. */
async function list(context: DriverContext): Promise<FoundSandbox[]> {
  const api = await ModalApi.connect(context);
  const tagged = await api.tagged(ownerLabel(context.owner));
  const logs = await logsIn(context.stateRoot);
  const running = tagged.flatMap(({ sandbox, tags }) => {
    const ours = identifySandbox(tags, context.owner);
    if (!ours) return [];
    const log = logs.get(ours.id);
    const remove = async (): Promise<void> => {
      await api.terminate(sandbox);
      if (log) await deleteSnapshots(api, log);
    };
    return [{ ...ours, running: true, remove }];
  });
  const sleeping = [...logs]
    .filter(([id]) => !running.some((each) => each.id === id))
    .map(([id, log]) => ({ id, session: null, running: false, remove: () => deleteSnapshots(api, log) }));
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
