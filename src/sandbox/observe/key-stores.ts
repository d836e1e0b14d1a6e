// Where nothing stops a script from writing `~/.ssh` or another key store, Cordon at least notices. It compares listings
// of the stores, which a remote supervisor sends and which it makes itself on this machine. A change made while a
// command ran is a warning in that command's entry. Any other gets an entry of its own.
import { constants, lstatSync, readdirSync, type Stats, statSync } from 'node:fs';
import { posix } from 'node:path';
import type { Outcome } from '../../audit/types.ts';
import { messageOf } from '../../base/errors.ts';
import { isWithin } from '../../base/paths.ts';
import { NO_FACTS } from '../../policy/judge.ts';
import type { Policy } from '../../policy/types.ts';
import type { KeyListing, Stamp } from '../../shell/key-listing.ts';
import type { Gate } from '../gate.ts';
import type { Judge, Judged } from '../judge.ts';
import type { Notices } from '../notices.ts';

type Warning = Outcome['warnings'][number];
/** `version` tells one change of a file from the next. */
export type KeyChange = Warning & { version?: string | undefined };
/** A listing, with what the calls then under way were allowed to write. It can be kept as JSON. */
export type KeyBaseline = { listing: [string, Stamp][]; allowed: string[] };
type Parts = { judge: Judge; gate: Gate; notices: Notices; isOnHost: boolean };

const RULES = new Set(['write-ssh', 'write-ssh-config', 'write-credentials']);
/** What kubectl, aws, gcloud, docker and gpg write in everyday use. */
const ROUTINE = /\/(cache|http-cache|logs|buildx)(\/|$)|\/(random_seed|\.token_seed)$|\.lock$/;
const MAX_WARNINGS = 20;
const DEPTH = 2;

/** The key stores that the policy protects, as names under a home. */
export function keyStoresOf(policy: Policy): string[] {
  const folders = { home: '/home/user', workspace: '/workspace', temp: '/tmp' };
  const bound = policy.at(folders, NO_FACTS);
  return policy
    .protections(folders)
    .readOnly.filter((path) => RULES.has(bound.objection(path, 'write')?.rule ?? ''))
    .map((path) => posix.relative(folders.home, path))
    .filter((name) => /^\.\w[\w./-]*$/.test(name));
}

function listOnHost(paths: string[], depth: number, listing: Map<string, Stamp>): KeyListing {
  for (const path of paths) {
    try {
      const quiet = { throwIfNoEntry: false };
      const stats: Stats | undefined = lstatSync(path, quiet) && (statSync(path, quiet) ?? lstatSync(path));
      if (!stats) continue;
      const { mode, uid, gid, ino, size, ctimeMs, mtimeMs } = stats;
      listing.set(path, {
        mode,
        access: `${uid}:${gid}`,
        version: `${ino} ${size} ${ctimeMs}`,
        content: `${ino} ${size} ${mtimeMs}`,
      });
      const names = depth && stats.isDirectory() ? readdirSync(path) : [];
      listOnHost(
        names.map((name) => `${path}/${name}`),
        depth - 1,
        listing,
      );
    } catch {
      // What cannot be listed counts as gone, as it does on a remote target.
    }
  }
  return listing;
}

function whatBecameOf(before: Stamp | undefined, after: Stamp | undefined): string | undefined {
  const kind = ((after ?? before)?.mode ?? 0) & constants.S_IFMT;
  // Agents and shared SSH connections keep their sockets there.
  if (kind === constants.S_IFSOCK && !(before && after)) return undefined;
  if (!before || !after) return after ? 'was created' : 'was removed';
  if (before.mode !== after.mode || before.access !== after.access) {
    const isWritten = kind !== constants.S_IFDIR && before.content !== after.content;
    return isWritten ? 'was changed, and had its mode or owner changed' : 'had its mode or owner changed';
  }
  return kind !== constants.S_IFDIR && before.version !== after.version ? 'was changed' : undefined;
}

/** What was known, with the changes that are older than the latest request. */
function asItBegan(known: Map<string, Stamp>, listing: Map<string, Stamp>): KeyListing {
  const then = new Map(known);
  for (const path of new Set([...known.keys(), ...listing.keys()])) {
    // Only its folder tells when a file was removed, or came along with that folder.
    const [own, folder] = [listing.get(path), listing.get(posix.dirname(path))];
    if (!(own ?? folder)?.isOlder || folder?.isOlder === false) continue;
    if (own) then.set(path, own);
    else then.delete(path);
  }
  return then;
}

/** So that a flood of other files cannot push out the one that lets somebody in. */
const rankOf = ({ path }: Warning): number =>
  /\/\.ssh\/(authorized_keys2?|config|rc)$/.test(path) ? 0 : path.includes('/.ssh') ? 1 : 2;

export class KeyStores {
  readonly names: string[];
  #parts: Parts | undefined;
  #known: KeyListing;
  #follower: (() => void) | undefined;
  /** What each call under way was allowed to write. */
  readonly #allowed = new Set<string[]>();

  constructor(policy: Policy) {
    this.names = keyStoresOf(policy);
  }

  /** The shell that sends listings is opened first, and the gate is built on it. */
  attach(parts: Parts): void {
    this.#parts = parts;
  }

  /** Takes a listing that belongs to no command. */
  readonly onListing = (listing: KeyListing): void => {
    const warnings = this.#compare(listing, 'between commands, by a background process or by someone else');
    if (!this.#parts || !warnings.length) return;
    const { notices } = this.#parts;
    for (const { path, why } of warnings) notices.add(`Warning: ${path}: ${why}`);
    try {
      this.record(warnings);
    } catch (error) {
      notices.add(`A change to a key store is not on record. ${messageOf(error)}`);
    }
  };

  record(warnings: Warning[], call?: Parameters<Gate['recordWarnings']>[2]): void {
    this.#parts?.gate.recordWarnings({ cwd: this.#parts.judge.paths.workspace, variables: new Map() }, warnings, call);
  }

  /** For a detached command: `follower` gets the latest listing and every later one, and reports the changes itself. */
  follow(follower: (now: KeyBaseline) => void): void {
    const allowed = [...this.#allowed].flat();
    this.#follower = () => this.#known && follower({ listing: [...this.#known], allowed });
    this.#follower();
  }

  changesSince({ listing, allowed }: KeyBaseline, when: string): KeyChange[] {
    const now = this.#known ?? new Map(listing);
    return this.#differences(new Map(listing), now, allowed, when).map((warning) => {
      const stamp = now.get(warning.path);
      const isFolder = ((stamp?.mode ?? 0) & constants.S_IFMT) === constants.S_IFDIR;
      return { ...warning, version: isFolder ? undefined : stamp?.version };
    });
  }

  /** For the listing that follows a command. */
  changesIn(listing: KeyListing): Warning[] {
    if (listing && this.#known && !this.#follower) this.onListing(asItBegan(this.#known, listing));
    return this.#compare(listing, 'during this command');
  }

  /** On this machine, what the command that has just ended changed. */
  changesOnHost(): Warning[] {
    return this.#parts?.isOnHost ? this.changesIn(this.#listHere()) : [];
  }

  /** On this machine, records what has changed since the last look. */
  lookOnHost(): void {
    if (this.#parts?.isOnHost) this.onListing(this.#listHere());
  }

  /** A call's own, allowed writes raise nothing until the function that this returns is called. */
  allow({ judgement: { writes }, facts }: Judged): () => void {
    this.lookOnHost();
    // The policy follows links, and a listing does not.
    const written = [...facts.paths].flatMap(([path, { real }]) => (writes.includes(real) ? path : []));
    const paths = [...writes, ...written];
    this.#allowed.add(paths);
    return () => {
      if (writes.length) this.lookOnHost();
      this.#allowed.delete(paths);
    };
  }

  #listHere(): KeyListing {
    return listOnHost(
      this.names.map((name) => `${this.#parts?.judge.paths.home}/${name}`),
      DEPTH,
      new Map(),
    );
  }

  #isProtected(path: string): boolean {
    const rule = this.#parts?.judge.policy.objection(path, 'write')?.rule;
    return rule !== undefined && rule !== 'write-outside';
  }

  #isExpected(path: string, what: string, allowedWrites: string[]): boolean {
    if (!this.#isProtected(path) || (ROUTINE.test(path) && !path.includes('/.ssh/'))) return true;
    // Leave to write in the home is no leave for the stores in it. A new file may need its folder made.
    const covers = (allowed: string): boolean =>
      (isWithin(allowed, path) && this.#isProtected(allowed)) || (what === 'was created' && isWithin(path, allowed));
    return allowedWrites.some(covers);
  }

  #compare(listing: KeyListing, when: string): Warning[] {
    const home = this.#parts?.judge.paths.home ?? '~';
    if (!listing) {
      const why = 'The key stores could not be listed, so a change would go unnoticed. It takes a working `stat`.';
      return [{ path: `${home}/.ssh`, why }];
    }
    const known = this.#known ?? listing;
    this.#known = listing;
    this.#follower?.();
    return this.#follower ? [] : this.#differences(known, listing, [...this.#allowed].flat(), when);
  }

  #differences(known: Map<string, Stamp>, listing: Map<string, Stamp>, allowed: string[], when: string): Warning[] {
    const home = this.#parts?.judge.paths.home ?? '~';
    const warnings = [...new Set([...known.keys(), ...listing.keys()])].flatMap((path) => {
      const what = whatBecameOf(known.get(path), listing.get(path));
      if (!what || this.#isExpected(path, what, allowed)) return [];
      return { path, why: `It ${what} ${when}. It is in a key store, so check it.` };
    });
    const rest = warnings.sort((a, b) => rankOf(a) - rankOf(b)).splice(MAX_WARNINGS);
    for (const store of this.names.map((name) => `${home}/${name}`)) {
      const count = rest.filter(({ path }) => isWithin(store, path)).length;
      if (count) warnings.push({ path: store, why: `${count} more there changed ${when}.` });
    }
    return warnings;
  }
}
