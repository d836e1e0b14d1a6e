// A sandbox must not loosen its own policy, but a config that git tracks has to stay writable, or `git checkout` would
// fail. So the file may change, and the change is held back. Before a sandbox starts, each config that it could write
// is copied into a hold in Cordon's home. While a file differs from its hold, the copy is read in its place.
//
// A hold covers every change until it is settled, which needs no Cordon to stay alive. Settling notes what the sandbox
// left. A file that differs from that too was edited by a person, with no sandbox open, and is read as it is.
import { randomBytes } from 'node:crypto';
import { mkdirSync, readdirSync, readFileSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import type { Environment } from '../base/environment.ts';
import { CordonError, codeOf, messageOf } from '../base/errors.ts';
import { sha256 } from '../base/sha256.ts';
import { resolveHome } from './home.ts';
import { unique } from './plain.ts';
import { fileBytes, readTextFile } from './text-file.ts';
import { findWorkspace } from './workspace.ts';

/**
 * `text` is a config or policy file. `digest` is a driver or a file of variables, which cannot be read from a copy, so
 * a change stops Cordon. `workspace` is the workspace that a folder belongs to, which a new `.git` would move.
 */
export type Subject = { kind: 'text' | 'digest' | 'workspace'; path: string };

/** Null for what does not exist. */
export type State = string | null;

/** `versions` starts with the last one that a person saw. `left` is set by settling. */
export type Entry = Subject & { versions: State[]; left?: State };

export type Hold<Owner = unknown> = { file: string; workspace: string; owner: Owner; entries: Entry[] };

/** A subject that is no longer as it was. */
export type Change = Subject & { versions: State[]; now: State; workspace: string };

/** No text file holds a NUL. */
export const UNREADABLE = '\0';
const MAX_VERSIONS = 8;
/** What a power cut can leave of a hold that had not reached the disk. */
const EMPTY = '{"entries": []}';

export const isSame = (a: Subject, b: Subject): boolean => a.kind === b.kind && a.path === b.path;

export function stateOf({ kind, path }: Subject): State {
  try {
    if (kind === 'text') return readTextFile(path)?.text ?? null;
    return kind === 'digest' ? sha256(fileBytes(path)) : findWorkspace(path, undefined, '/');
  } catch {
    // Whoever reads it for use reports why.
    return UNREADABLE;
  }
}

/** All profiles share it, since they read the same projects. */
const folderOf = (env: Environment): string => join(resolveHome({ env }), 'holds');

function failure(path: string, cause: unknown): CordonError {
  const fix = 'Make room there, or set CORDON_HOME to a writable folder.';
  return new CordonError('IO', `Cannot write ${path}: ${messageOf(cause)}. ${fix}`, { cause });
}

function unlessGone<Value>(path: string, read: () => Value): Value | undefined {
  try {
    return read();
  } catch (cause) {
    if (codeOf(cause) === 'ENOENT' || codeOf(cause) === 'ENOTDIR') return undefined;
    const fix = "Check your project's cordon.yaml, and then remove this.";
    throw new CordonError('CONFIG', `Cannot read ${path}: ${messageOf(cause)}. ${fix}`, { cause });
  }
}

/** Oldest first. */
export function readHolds<Owner>(env: Environment): Hold<Owner>[] {
  const folder = folderOf(env);
  const names = unlessGone(folder, () => readdirSync(folder)) ?? [];
  return names
    .filter((name) => name.endsWith('.json'))
    .sort()
    .map((name) => join(folder, name))
    .flatMap((file) => unlessGone(file, () => ({ ...JSON.parse(readFileSync(file, 'utf8') || EMPTY), file })) ?? []);
}

/** One with no entries is removed. */
export function saveHold({ file, ...hold }: Hold): void {
  const draft = `${file}.${process.pid}`;
  try {
    if (hold.entries.length === 0) rmSync(file, { force: true });
    else {
      // Waiting for the disk is worth it only once a change is known.
      const flush = hold.entries.some(({ left }) => left !== undefined);
      writeFileSync(draft, JSON.stringify(hold), { mode: 0o600, flush });
      renameSync(draft, file);
    }
  } catch (cause) {
    rmSync(draft, { force: true });
    throw failure(file, cause);
  }
}

const covers = ({ left }: Entry, now: State): boolean => left === undefined || left === now;

/** A file that has only appeared loosens nothing by itself, but it counts: it may be one that was trusted long ago. */
export function changeOf(
  holds: Hold[],
  subject: Subject,
  look: () => State = () => stateOf(subject),
): Change | undefined {
  const found = holds.flatMap(({ workspace, entries }) =>
    entries.filter((entry) => isSame(entry, subject)).map((entry) => ({ entry, workspace })),
  );
  if (found.length === 0) return undefined;
  const now = look();
  const covering = found.filter(({ entry }) => covers(entry, now));
  const versions = unique(covering.flatMap(({ entry }) => entry.versions));
  const [first] = covering;
  if (!first || versions.every((version) => version === now)) return undefined;
  return { kind: subject.kind, path: subject.path, versions, now, workspace: first.workspace };
}

/** Makes a hold of the subjects as they are, with what earlier holds still keep of them. Gives its file. */
export function openHold(env: Environment, hold: Pick<Hold, 'workspace' | 'owner'>, subjects: Subject[]): string {
  const holds = readHolds(env);
  const entries = subjects.flatMap((subject): Entry[] => {
    const now = stateOf(subject);
    const earlier = changeOf(holds, subject, () => now)?.versions ?? [];
    const [first, ...later] = unique([...earlier, now]).filter((version) => version !== UNREADABLE);
    return first === undefined ? [] : [{ ...subject, versions: [first, ...later.slice(1 - MAX_VERSIONS)] }];
  });
  const folder = folderOf(env);
  try {
    mkdirSync(folder, { recursive: true, mode: 0o700 });
  } catch (cause) {
    throw failure(folder, cause);
  }
  const file = join(folder, `${Date.now()}-${randomBytes(4).toString('hex')}.json`);
  saveHold({ ...hold, file, entries });
  return file;
}

/** For holds whose sandboxes can write no more, oldest first. Keeps only what still holds a change back, and once. */
export function settleHolds(holds: Hold[]): void {
  const remaining: Entry[] = [];
  for (const hold of holds.toReversed()) {
    const entries = hold.entries.flatMap((entry): Entry[] => {
      const now = stateOf(entry);
      const isDuplicate = (other: Entry) =>
        isSame(other, entry) && entry.versions.every((it) => other.versions.includes(it));
      const isOver = !covers(entry, now) || entry.versions.every((it) => it === now) || remaining.some(isDuplicate);
      return isOver ? [] : [{ ...entry, left: now }];
    });
    remaining.push(...entries);
    if (entries.length === 0 || JSON.stringify(entries) !== JSON.stringify(hold.entries))
      saveHold({ ...hold, entries });
  }
}

/** The changes that sandboxes of this workspace may have made. */
export function changesIn(env: Environment, isConcerned: (workspace: string) => boolean): Change[] {
  const holds = readHolds(env);
  const subjects = holds.flatMap(({ workspace, entries }) => (isConcerned(workspace) ? entries : []));
  return subjects
    .filter((subject, index) => subjects.findIndex((other) => isSame(other, subject)) === index)
    .flatMap((subject) => changeOf(holds, subject) ?? []);
}

/** A person has seen these. What is accepted is the state that they were shown, whatever the file is by now. */
export function acceptChanges(env: Environment, changes: Change[]): void {
  for (const hold of readHolds(env)) {
    const entries = hold.entries.map((entry) => {
      const change = changes.find((each) => isSame(each, entry));
      return change ? { ...entry, versions: [change.now] } : entry;
    });
    if (entries.some((entry, index) => entry !== hold.entries[index])) saveHold({ ...hold, entries });
  }
}

export function describeChange({ kind, path, now }: Change): string {
  if (kind === 'workspace') return `The workspace of ${path} moved to ${now}, since a .git came or went`;
  return `${path} was ${now === null ? 'removed' : 'changed'}`;
}

export function noticeOf(change: Change): string {
  const effect = {
    text: 'Its earlier settings still apply',
    digest: 'Cordon does not use it',
    workspace: `Cordon keeps to ${change.versions[0]}`,
  }[change.kind];
  return (
    `${describeChange(change)} while a sandbox was open, and a sandbox may not loosen its own policy. ${effect}. ` +
    `To accept the change, run \`cordon trust --changes\` in ${change.workspace}.`
  );
}
