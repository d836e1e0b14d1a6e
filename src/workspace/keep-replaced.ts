import { createReadStream } from 'node:fs';
import { posix } from 'node:path';
import { CordonError } from '../base/errors.ts';
import { kindOf, look, versionOf } from './host-files.ts';
import type { KeptFiles } from './keep.ts';
import { someOf } from './names.ts';
import { withScratch } from './scratch.ts';
import { sameNames } from './sync/changes.ts';
import type { Member } from './transfer/pack.ts';
import type { TargetFolder } from './transfer/target.ts';

const TYPE_NAMES: Record<string, string> = { f: 'a file', l: 'a link', d: 'a folder' };

/**
 * For before `members` are put in a target's folder. Whatever they would replace with other bytes is fetched and kept
 * on this machine, since the target may not last. If it rejects, nothing must be sent.
 */
export async function keepReplaced(
  folder: TargetFolder,
  members: Member[],
  keptFiles: KeptFiles,
  home: string,
): Promise<void> {
  if (!members.length) return;
  const types = await folder.typesOf(members.map(({ path }) => path));
  const met = members.flatMap((member, index) => {
    const [type = '-', stats] = [types[index], look(member.source)];
    const kind = stats && kindOf(stats);
    return type === '-' || !kind ? [] : [{ ...member, type, kind }];
  });
  const clash = met.find(({ type, kind }) => type === 'o' || (type === 'd') !== (kind === 'folder'));
  if (clash) {
    const what = TYPE_NAMES[clash.type] ?? 'a device, FIFO or socket';
    throw new CordonError(
      'CONFLICT',
      `${posix.join(folder.root, clash.path)} is in the way: it is ${what} on the target, and ${clash.source} is not. ` +
        'Nothing was copied. Move it, or name another place.',
    );
  }
  const digests = await folder.digestsOf(met.filter(({ type }) => type === 'f').map(({ path }) => path));
  const replaced = met.filter(
    ({ path, source, kind }) =>
      kind !== 'folder' &&
      (kind === 'link' || !digests.has(path) || versionOf(source) !== `${kind}:${digests.get(path)}`),
  );
  if (!replaced.length) return;
  await withScratch({ home }, async (staging) => {
    const wanted = sameNames(replaced.map(({ path }) => path));
    const sources = new Map(replaced.map(({ path, source }) => [path, source]));
    const options = { staging, wanted, maxBytes: Number.POSITIVE_INFINITY, digests: true };
    const { arrivals, failure } = await folder.fetch(options);
    for (const { path } of arrivals) wanted.delete(path);
    if (failure || wanted.size) {
      throw new CordonError(
        failure instanceof CordonError ? failure.code : 'IO',
        `Nothing was copied, since what it would replace could not be kept first: ${someOf([...wanted.keys()])}. ` +
          `${failure?.message ?? 'It cannot be read on the target.'} Move it, or name another place.`,
      );
    }
    for (const arrival of arrivals) {
      if (arrival.kind === 'folder' || arrival.version === versionOf(sources.get(arrival.path) ?? '')) continue;
      const path = posix.join(folder.root, arrival.path);
      if (arrival.kind === 'link') keptFiles.keepLink(path, arrival.link);
      else
        await keptFiles.keepFrom(path, async (onBytes) => {
          for await (const bytes of createReadStream(arrival.staged)) onBytes(bytes);
          return arrival.mode;
        });
    }
  });
}
