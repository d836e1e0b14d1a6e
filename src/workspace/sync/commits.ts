// Nothing is ever written in the user's repositories. Instead, each repository of the copy is asked for its refs and
// stashes, and one that has any which were not there before is saved as a bundle, less the commits that it was given.
import { writeFileSync } from 'node:fs';
import { mkdir, open, rename, rm } from 'node:fs/promises';
import { join } from 'node:path';
import { CordonError, messageOf } from '../../base/errors.ts';
import { temporaryName } from '../../base/paths.ts';
import { quote } from '../../base/text/quote.ts';
import { compact } from '../../shell/script-text.ts';
import { look, newDigest, piecesOf } from '../host-files.ts';
import { someOf } from '../names.ts';
import type { TargetFolder } from '../transfer/target.ts';
import { roomIn } from '../transfer/unpack.ts';
import { type ChangeScan, MAX_RETURN_BYTES } from './changes.ts';
import commitsScript from './commits.sh';
import type { CopyRecord } from './copy-record.ts';

/** `repository` is relative to the workspace, and empty for its own. */
type Ref = { repository: string; name: string; id: string };

type Saving = {
  folder: TargetFolder;
  workspace: string;
  returnedFolder: string;
  record: Pick<CopyRecord, 'tips' | 'given' | 'refs'>;
  result: { bundle: string | null; notices: string[] };
};

const FUNCTIONS = compact(commitsScript);
const STASHES = 'refs/cordon-stashes/';
const MAX_HEADER_BYTES = 4 * 1024 * 1024;

export const refKey = ({ repository, name, id }: Ref): string => `${id} ${name} ${repository}`;

async function refsIn(folder: TargetFolder, repositories: string[]): Promise<Ref[]> {
  if (!repositories.length) return [];
  const asks = repositories.map((repository) => `refs ${quote(`./${repository}`)}`).join('\n');
  const lists = (await folder.must('read the refs of', `${FUNCTIONS}\nenter\n${asks}`)).toString().split('\0');
  return repositories.flatMap((repository, index) =>
    [...(lists[index] ?? '').matchAll(/^([0-9a-f]{40,64}) (HEAD|refs\/\S+)$/gm)].map(([, id = '', name = '']) => ({
      repository,
      name,
      id,
    })),
  );
}

/** For a copy that has just been filled, in which every ref is the user's own. */
export async function givenRefs(
  folder: TargetFolder,
  repositories: string[],
): Promise<Pick<CopyRecord, 'given' | 'refs'>> {
  const refs = await refsIn(folder, repositories);
  return { given: [...new Set(refs.map(({ id }) => id))], refs: refs.map(refKey) };
}

/** False if the repository has nothing that it was not given. */
async function writeBundle({ folder, returnedFolder }: Saving, script: string, bundle: string): Promise<boolean> {
  await mkdir(returnedFolder, { recursive: true, mode: 0o700 });
  const temporary = join(returnedFolder, temporaryName());
  const file = await open(temporary, 'wx');
  const room = Math.min(MAX_RETURN_BYTES, roomIn(returnedFolder));
  let size = 0;
  const onStdout = (bytes: Buffer): void => {
    size += bytes.length;
    if (size > room) throw new CordonError('TOO_LARGE', 'They are too large to bring back.');
    writeFileSync(file.fd, bytes);
  };
  try {
    await folder.must('bundle the commits of', `${FUNCTIONS}\nenter; ${script}`, { onStdout });
    if (size) await rename(temporary, bundle);
    return size > 0;
  } finally {
    await file.close();
    await rm(temporary, { force: true });
  }
}

/** Git leaves out of a bundle the refs that point at commits which it does not hold. */
function namesIn(bundle: string): Set<string> {
  const [header = ''] = Buffer.concat([...piecesOf(bundle, MAX_HEADER_BYTES)])
    .toString()
    .split('\n\n', 1);
  return new Set([...header.matchAll(/^[0-9a-f]+ (\S+)$/gm)].map(([, name = '']) => name));
}

function fetchCommand(workspace: string, repository: string, bundle: string, names: Set<string>): string {
  const has = (prefix: string): boolean => [...names].some((name) => name.startsWith(prefix));
  const others = [...names].some((name) => !/^(HEAD$|refs\/(heads|tags|remotes)\/)/.test(name));
  const specs = [
    ...(names.has('HEAD') ? ['HEAD'] : []),
    "'+refs/heads/*:refs/remotes/sandbox/*'",
    ...(has('refs/tags/') ? ["'refs/tags/*:refs/tags/*'"] : []),
    ...(others ? ["'+refs/*:refs/sandbox/*'"] : []),
  ];
  const root = join(workspace, repository);
  const git = repository ? `git -C ${quote(root)}` : 'git';
  return `${look(join(root, '.git')) ? '' : `git init ${quote(root)} && `}${git} fetch ${quote(bundle)} ${specs.join(' ')}`;
}

async function saveRepository(
  saving: Saving,
  { folder: repository, isIgnored }: ChangeScan['repositories'][number],
  refs: Ref[],
  knowsGivenRefs: boolean,
) {
  const { workspace, returnedFolder, record, result } = saving;
  const known = new Set(record.refs);
  const fresh = refs.filter((ref) => !known.has(refKey(ref)));
  if (!fresh.length) return;
  const mark = newDigest().update(refs.map(refKey).join('\n')).digest('hex').slice(0, 12);
  const bundle = join(returnedFolder, `commits-${mark}.bundle`);
  // What a build has cloned into an ignored folder can be cloned again.
  const given = [...(isIgnored ? ['--remotes', '--tags'] : []), ...new Set([...record.tips, ...record.given])];
  const wasSaved = look(bundle) !== undefined;
  const isSaved = await writeBundle(saving, `bundle ${quote(`./${repository}`)} ${given.join(' ')}`, bundle);
  const names = isSaved ? namesIn(bundle) : new Set<string>();
  const where = repository ? ` in ${repository}` : '';
  const stashes = fresh.filter(({ name }) => name.startsWith(STASHES)).map(({ id }) => id.slice(0, 12));
  if (fresh.some(({ name }) => names.has(name))) {
    if (!repository) result.bundle = bundle;
    const made = stashes.length === fresh.length ? 'a stash' : stashes.length ? 'commits and a stash' : 'commits';
    const apply = stashes.length
      ? `\nThen \`git stash apply ID\` restores a stash. Newest first: ${someOf(stashes, 20)}.`
      : '';
    result.notices.push(
      `The sandbox made ${made}${where}. To get them: ${fetchCommand(workspace, repository, bundle, names)}${apply}`,
    );
  } else if (!wasSaved) await rm(bundle, { force: true });
  const moved = fresh.filter(({ name }) => name !== 'HEAD' && !names.has(name));
  if (moved.length && !isIgnored && knowsGivenRefs) {
    const named = moved.map(({ name, id }) => `${name.replace(/^refs\//, '')} at ${id.slice(0, 12)}`);
    result.notices.push(`Set only in the sandbox${where}, at commits that you have: ${someOf(named, 20)}.`);
  }
  // An older state that comes back is news again.
  const isOfOthers = (key: string): boolean => key.split(' ').slice(2).join(' ') !== repository;
  record.refs = [...record.refs.filter(isOfOthers), ...refs.map(refKey)];
}

/** One repository's failure does not hold back the others. */
export async function saveCommits(saving: Saving, repositories: ChangeScan['repositories']): Promise<void> {
  const refs = await refsIn(
    saving.folder,
    repositories.map(({ folder }) => folder),
  );
  // The first release recorded none.
  const knowsGivenRefs = saving.record.refs.length > 0 || !saving.record.tips.length;
  const failures: { folder: string; cause: unknown }[] = [];
  for (const repository of repositories) {
    const { folder } = repository;
    const own = refs.filter((ref) => ref.repository === folder);
    await saveRepository(saving, repository, own, knowsGivenRefs).catch((cause: unknown) =>
      failures.push({ folder, cause }),
    );
  }
  if (!failures[0]) return;
  const { cause } = failures[0];
  const where = someOf(failures.map(({ folder }) => folder || 'the workspace'));
  const code = cause instanceof CordonError ? cause.code : 'IO';
  throw new CordonError(code, `The commits made in ${where} were not saved. ${messageOf(cause)}`, { cause });
}
