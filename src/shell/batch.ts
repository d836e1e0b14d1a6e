// Changes several files in one script on the target: all of them, or none.
//
// The script first writes every new content to a draft beside its file. Only then does it lock the folders, stop
// hearing signals, and make the renames, each of which keeps what it replaces or deletes under a temporary name. If one
// fails, or finds that its file has changed, the earlier ones are renamed back. Being one script, it needs nothing more
// from the host to finish or to go back, and going back restores modes, owners and links, since it writes no bytes.
import { posix } from 'node:path';
import { temporaryName } from '../base/paths.ts';
import { quote } from '../base/text/quote.ts';
import { type FileCallOptions, runFileScript, WRITE_FUNCTIONS } from './files.ts';
import { compact } from './script-text.ts';
import batchScript from './scripts/batch.sh';
import type { Shell } from './shell.ts';

/** Paths have their links resolved. A `version` is what `readVersion` gave. */
export type Step =
  | { kind: 'replace'; path: string; content: Uint8Array; version: string }
  | { kind: 'create'; path: string; content: Uint8Array }
  | { kind: 'delete'; path: string; version: string }
  | { kind: 'move'; path: string; to: string };

/** Each takes a descriptor. A patch over more folders still checks every file as it replaces it. */
const MAX_LOCKS = 100;

const at = (path: string, call: string): string =>
  `at ${quote(posix.dirname(path))} ${quote(posix.basename(path))} ${call}`;

export async function applySteps(
  shell: Shell,
  steps: readonly Step[],
  { drafts, ...access }: FileCallOptions,
): Promise<void> {
  const temporaries = { drafts: [] as string[], held: [] as string[] };
  const releases: string[] = [];
  const beside = (path: string, kind: keyof typeof temporaries): string => {
    const name = temporaryName();
    const temporary = posix.join(posix.dirname(path), name);
    temporaries[kind].push(quote(temporary));
    // What is held may be the only copy of a file, so nothing but the script removes it.
    if (kind === 'drafts') drafts?.note(temporary);
    else releases.push(at(path, `release ./${name}`));
    return `./${name}`;
  };

  const written = steps.filter((step) => 'content' in step);
  const spool = written[0] && { path: written[0].path, name: beside(written[0].path, 'drafts') };
  const preparing = spool ? [at(spool.path, `spool ${spool.name}`)] : [];
  let offset = 1;
  const renames = steps.map((step, index): [forth: string, back: string] => {
    const { path } = step;
    if (step.kind === 'move') {
      preparing.push(at(step.to, 'make_folder'));
      return [at(path, `move ${quote(step.to)}`), at(step.to, `move ${quote(path)}`)];
    }
    if (step.kind === 'delete') {
      const held = beside(path, 'held');
      return [at(path, `delete ${held} ${quote(step.version)}`), at(path, `undelete ${held}`)];
    }
    const [draft, size, version] = [beside(path, 'drafts'), step.content.length, `"$version${index}"`];
    const content = at(spool?.path ?? path, `cut_out ${spool?.name} ${offset} ${size}`);
    const prepare = at(path, `prepare ${draft} ${size} ${step.kind === 'replace' ? 1 : ''}`);
    preparing.push(`version${index}=$(${content} 2>/dev/null | ${prepare})`);
    offset += size;
    if (step.kind === 'create') return [at(path, `create ${draft}`), at(path, `uncreate ${draft} ${version}`)];
    const names = `${draft} ${beside(path, 'held')} ${version}`;
    return [at(path, `replace ${names} ${quote(step.version)}`), at(path, `unreplace ${names}`)];
  });

  const paths = steps.flatMap((step) => (step.kind === 'move' ? [step.path, step.to] : step.path));
  // In one order everywhere, so that two patches do not wait for each other.
  const folders = [...new Set(paths.map((path) => posix.dirname(path)))].sort().slice(0, MAX_LOCKS);
  const script = [
    WRITE_FUNCTIONS,
    compact(batchScript),
    `tidy() { rm -f -- ${temporaries.drafts.join(' ')} 2>/dev/null; }`,
    'go_back() {',
    ...renames.map(([, back], index) => `[ $made -le ${index} ] || ${back}`).reverse(),
    ...releases,
    'exit $1; }',
    `go() { trap '' HUP TERM; made=0`,
    ...renames.map(([forth], index) => `${forth} || go_back $?; made=${index + 1}`),
    `rm -f -- ${temporaries.held.join(' ')}; exit 0; }`,
    `trap tidy EXIT; trap 'exit 143' HUP TERM`,
    ...preparing.map((line) => `${line} || exit`),
    `${folders.map((folder) => `in_turn ${quote(folder)} `).join('')}go`,
  ].join('\n');
  const stdin = spool && Buffer.concat(written.map(({ content }) => content));
  await runFileScript(shell, 'change', paths[0] ?? '', script, { ...access, stdin });
}
