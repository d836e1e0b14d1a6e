import type { Environment } from '../base/environment.ts';
import { CordonError } from '../base/errors.ts';
import { type Change, changeOf, type Hold, noticeOf, readHolds, UNREADABLE } from './holds.ts';
import { type ConfigText, PLAIN_FORMAT, readTextFile } from './text-file.ts';

const fileOf = (path: string, text: string): ConfigText => ({ path, text, format: PLAIN_FORMAT });

/** The files of one load, as they were before any sandbox changed them. holds.ts says how that is known. */
export class HeldFiles {
  readonly #env: Environment;
  readonly #changes = new Map<string, Change>();

  constructor(env: Environment) {
    this.#env = env;
  }

  get notices(): string[] {
    return [...this.#changes.values()]
      .filter(({ versions, now }) => versions.some((it) => it !== null && it !== now))
      .map(noticeOf);
  }

  /** The file is read before the holds, since a hold is made before its sandbox can write. */
  readonly read = (path: string, options: { allowPipe?: boolean } = {}): ConfigText | undefined => {
    let file: ConfigText | undefined;
    let failure: unknown;
    try {
      file = readTextFile(path, options);
    } catch (error) {
      failure = error;
    }
    const change = changeOf(this.#holds(), { kind: 'text', path }, () => (failure ? UNREADABLE : (file?.text ?? null)));
    if (!change) {
      if (failure) throw failure;
      return file;
    }
    this.#changes.set(path, change);
    const [first] = change.versions;
    return typeof first === 'string' ? fileOf(path, first) : undefined;
  };

  /** What else `path` has said since the version that `read` gave, and says now. With nothing held back, none. */
  laterVersions(path: string): ConfigText[] {
    const change = this.#changes.get(path);
    if (!change) return [];
    const later = new Set([...change.versions.slice(1), change.now]);
    return [...later].flatMap((text) => (text === null || text === UNREADABLE ? [] : fileOf(path, text)));
  }

  /** The workspace that `folder` had, if a sandbox has moved it. */
  workspaceOf(folder: string): string | undefined {
    const change = changeOf(this.#holds(), { kind: 'workspace', path: folder });
    if (change) this.#changes.set(folder, change);
    return change?.versions[0] ?? undefined;
  }

  refuseChanged(paths: string[]): void {
    for (const path of paths) {
      const change = changeOf(this.#holds(), { kind: 'digest', path });
      if (change) throw new CordonError('CONFIG', noticeOf(change));
    }
  }

  #holds(): Hold[] {
    return readHolds(this.#env);
  }
}
