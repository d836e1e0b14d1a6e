import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { userGit } from '../../base/host/git.ts';
import type { HostWorkspace } from '../../sandbox/host-gate.ts';
import { look, versionOf } from '../host-files.ts';
import { parentsOf } from '../names.ts';
import { selectFiles } from '../selection.ts';
import { type Member, pack } from '../transfer/pack.ts';
import { namesFor, type TargetFolder } from '../transfer/target.ts';
import type { Manifest } from '../types.ts';
import { refKey } from './commits.ts';
import type { CopyRecord } from './copy-record.ts';
import { headOf } from './history.ts';
import { historyMembers } from './snapshot.ts';

/** A file written this recently could change again within the same tick of a coarse clock. */
const SETTLED_MS = 2500;

const REMOVE = `enter; xargs -0 sh -c 'rm -f "$@" || exit; for it; do rmdir -p "\${it%/*}" 2>/dev/null; done; true' sh`;

export async function describeHead(host: HostWorkspace): Promise<string> {
  const { commit, branch } = await headOf(userGit(host, host.workspace));
  return `${commit} ${branch}`;
}

/** The refs that these files of a `.git` set, which are then no news when the target reports them. */
function refsAmong(members: Member[], head: string): string[] {
  const named = members
    .filter(({ path, source }) => path.startsWith('.git/refs/') && look(source)?.isFile())
    .map(({ path, source }) => ({ name: path.slice('.git/'.length), id: readFileSync(source, 'utf8').trim() }));
  return [...named, { name: 'HEAD', id: head.split(' ')[0] ?? '' }].map((ref) => refKey({ repository: '', ...ref }));
}

function differs(absolute: string, path: string, { manifest, stamps }: CopyRecord): boolean {
  const stats = look(absolute);
  if (!stats || !manifest.has(path)) return true;
  const stamp = `${stats.ino}:${stats.size}:${stats.mtimeMs}:${stats.ctimeMs}`;
  if (stamps.get(path) === stamp) return false;
  stamps.delete(path);
  if (versionOf(absolute) !== manifest.get(path)) return true;
  if (Date.now() - stats.ctimeMs > SETTLED_MS) stamps.set(path, stamp);
  return false;
}

/** Brings the target up to date with the host. Its own changes must have been brought back first. */
export async function sendChanges(
  folder: TargetFolder,
  host: HostWorkspace,
  record: CopyRecord,
  scratch: string,
  /** Makes safe what the target has at these paths, and resolves to those for which it could not. */
  secure: (paths: string[]) => Promise<Set<string>>,
): Promise<string[]> {
  const { files, repositories } = await selectFiles(host);
  const absolute = (path: string): string => join(host.workspace, path);
  // What was refused is still on the target, and may be a folder where the host has a file, or the reverse.
  const heldFolders = new Set([...record.held.keys()].flatMap(parentsOf));
  const clashes = (path: string): boolean => heldFolders.has(path) || parentsOf(path).some((it) => record.held.has(it));
  const newer = files.filter((path) => !clashes(path) && differs(absolute(path), path, record));
  const selected = new Set(files);
  const absent = [...record.manifest.keys()].filter(
    (path) => !selected.has(path) && (look(absolute(path))?.isDirectory() ?? true),
  );
  const unsafe = await secure([...newer, ...absent]);
  const changed = newer.filter((path) => !unsafe.has(path));
  const gone = absent.filter((path) => !unsafe.has(path));
  if (gone.length) await folder.must('remove files from', REMOVE, { stdin: namesFor(gone) });
  for (const path of gone) record.manifest.delete(path);

  const members: Member[] = changed.map((path) => ({ path, source: absolute(path) }));
  const head = repositories.includes('') && record.isRepository ? await describeHead(host) : record.head;
  const history = head === record.head ? undefined : await historyMembers(host, '', join(scratch, 'git'));
  if (!members.length && !history) return gone;
  const packed: Manifest = new Map();
  await folder.receive(
    pack([...members, ...(history?.members ?? [])], { onVersion: (path, it) => packed.set(path, it) }),
  );
  for (const [path, version] of packed) if (selected.has(path)) record.manifest.set(path, version);
  if (history) record.refs.push(...refsAmong(history.members, head));
  record.head = head;
  record.tips = [...new Set([...(history?.tips ?? []), ...record.tips])].slice(0, 100);
  return [...changed, ...gone];
}
