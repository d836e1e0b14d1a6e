// A real project, and the ways to run Cordon on it: in this process, or as the built command where it is to be killed.
import { execFileSync, spawnSync } from 'node:child_process';
import { existsSync, mkdirSync, readdirSync, readFileSync, rmSync, watch, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { expect } from 'vitest';
import { copyPaths } from '../../../src/frontends/cli/commands/cp.ts';
import { CordonError, openSandbox, runAgent } from '../../../src/index.ts';
import { openRuntime } from '../../../src/runtime/index.ts';
import { undoWorkspace } from '../../../src/workspace/checkpoints/undo.ts';
import { makeWorld } from '../../support/world.ts';
import { scriptOf } from './edits.ts';
import { scan } from './tree.ts';

/** `shared` is the user's own folder. The others are copies, of which a session's lasts from one command to the next. */
export type Place = 'shared' | 'copy' | 'session';
/** At Cordon's nth change of a file or start of a program, or as soon as the workspace is seen to change. */
export type Kill = number | 'on change';
export type Outcome = { ended: 'done' | 'failed' | 'killed'; result?; error?: string };

const beside = (name: string) => fileURLToPath(new URL(name, import.meta.url));

export class Project {
  readonly world = makeWorld();
  /** All that Cordon has told the user or the agent. */
  readonly said: string[] = [];
  readonly #copies = join(this.world.root, 'copies');
  readonly #killFile = join(this.world.root, 'kill');
  #written = 0;
  /** Set for good by the first cut link or SIGKILL on a copy. */
  mayOweReturn = false;

  constructor(config) {
    mkdirSync(this.#copies);
    this.world.configure({
      ...config,
      approvals: { mode: 'off' },
      backends: { local: { sandbox: 'off' }, copy: { type: beside('copy-driver.mjs'), folder: this.#copies } },
    });
  }

  /** Of one length, so that a file's size does not give a change away. */
  newText = (): string => `version${String(++this.#written).padStart(5, '0')}`;

  copyAt = (place: Place): string => join(this.#copies, place === 'session' ? 'kept' : 'once', 'workspace');

  /** It may fail, as when there is nothing to rename. */
  edit(edit): void {
    const { workspace: cwd, env } = this.world;
    spawnSync('sh', ['-c', scriptOf(edit, this.newText())], { cwd, env });
  }

  cutLink({ after, isBlip }): void {
    this.mayOweReturn ||= !isBlip;
    if (isBlip) writeFileSync(join(this.#copies, 'blip'), '');
    writeFileSync(join(this.#copies, 'cut'), String(after));
  }

  armKill(kill: Kill): void {
    writeFileSync(this.#killFile, String(kill === 'on change' ? Number.POSITIVE_INFINITY : kill));
  }

  turn(place: Place, kill?: Kill): Promise<Outcome> {
    if (kill !== undefined) return this.#command(['run', 'Work', ...this.#flags(place)], kill);
    return this.#call(() => runAgent('Work', this.#options(place)));
  }

  withSandbox(place: Place, work: (sandbox) => Promise<void>): Promise<Outcome> {
    return this.#call(async () => {
      await using sandbox = await openSandbox(this.#options(place));
      await work(sandbox);
      return {};
    });
  }

  undo(place: Place, id?: number, kill?: Kill): Promise<Outcome> {
    if (kill !== undefined) return this.#command(['undo', ...(id ? [`${id}`] : []), ...this.#flags(place)], kill);
    return this.#call(async () => {
      const wish = { id, confirm: async () => true };
      await using runtime = await openRuntime(this.#options(place));
      if (place === 'shared') return await undoWorkspace(runtime.hostDeps(), wish);
      await using internal = await runtime.openSandbox();
      return await undoWorkspace(internal, wish);
    });
  }

  cp(place: Place, from: string, to: string, kill?: Kill): Promise<Outcome> {
    if (kill !== undefined) return this.#command(['cp', from, to, ...this.#flags(place)], kill);
    return this.#call(() => copyPaths([from], to, this.#options(place)));
  }

  /** Newest first. They are read with git itself, as a user without Cordon would. */
  checkpoints(): { id: number; kind: string; commit: string }[] {
    const format = '--format=%(refname:lstrip=2) %(objectname) %(subject)';
    return this.#inStore('for-each-ref', format, 'refs/checkpoints')
      .map((line) => line.split(' '))
      .map(([id, commit, kind]) => ({ id: Number(id), commit, kind }))
      .sort((a, b) => b.id - a.id);
  }

  /** Git fails here if one of them is only named, and not there. */
  versionsInCheckpoints(): string[] {
    return this.#inStore('rev-list', '--objects', '--glob=refs/checkpoints').map((line) => line.slice(0, 40));
  }

  /** What lies at the paths under `~/.cordon` that Cordon has named. */
  savedFiles() {
    const home = this.world.path('~/.cordon');
    const named = this.said.flatMap((text) => text.match(new RegExp(`${home}/(kept|returned)/[\\w-]+`, 'g')) ?? []);
    return [...new Set(named)].map(scan);
  }

  /** A killed run has no time to name a folder, and a file tool names one only where undo will not do. The docs name these. */
  trustDocs(): void {
    const folders = ['kept', 'returned'].map((it) => this.world.path(`~/.cordon/${it}`)).filter(existsSync);
    this.said.push(...folders.flatMap((folder) => readdirSync(folder).map((name) => join(folder, name))));
  }

  #inStore(...args: string[]): string[] {
    const folder = this.world.path('~/.cordon/checkpoints');
    const store = existsSync(folder) && readdirSync(folder).find((name) => name.endsWith('.git'));
    if (!store || !existsSync(join(folder, store, 'objects'))) return [];
    const output = execFileSync('git', [`--git-dir=${join(folder, store)}`, ...args], { env: this.world.env });
    return `${output}`.split('\n').filter(Boolean);
  }

  #flags = (place: Place): string[] => [
    ...['--json', '--backend', place === 'shared' ? 'local' : 'copy'],
    ...(place === 'session' ? ['--session', 'kept'] : []),
  ];

  #options = (place: Place) => ({
    env: this.world.env,
    cwd: this.world.workspace,
    backend: place === 'shared' ? 'local' : 'copy',
    ...(place === 'session' && { session: 'kept' }),
    onNotice: (text: string) => void this.said.push(text),
  });

  async #call(work: () => Promise<unknown>): Promise<Outcome> {
    try {
      const result = await work();
      this.said.push(JSON.stringify(result));
      return { ended: 'done', result };
    } catch (error) {
      if (!(error instanceof CordonError) && !existsSync(join(this.#copies, 'cut'))) throw error;
      this.said.push(error.message);
      return { ended: 'failed', error: error.message };
    } finally {
      this.#mend();
    }
  }

  async #command(args: string[], kill: Kill): Promise<Outcome> {
    const { workspace, cordon } = this.world;
    const env = { NODE_OPTIONS: `--require ${JSON.stringify(beside('kill-at.cjs'))}`, KILL_AT_FILE: this.#killFile };
    const child = cordon(args, { env, detached: true });
    // This reaches the git that is doing the writing, too.
    const killGroup = () => {
      if (existsSync(this.#killFile) && child.exitCode === null && !child.signalCode)
        process.kill(-child.pid, 'SIGKILL');
    };
    const folders = kill === 'on change' ? new Set(['.', ...[...scan(workspace).keys()].map(dirname)]) : [];
    const watchers = [...folders].map((it) => watch(join(workspace, it), killGroup).on('error', () => {}));
    const { signal, exitCode, stdout, stderr } = await child;
    for (const watcher of watchers) watcher.close();
    await expect.poll(() => this.#processes()).toEqual([]);
    this.#mend();
    this.said.push(stdout, stderr);
    if (signal === 'SIGKILL') {
      this.mayOweReturn ||= args.includes('copy');
      this.trustDocs();
      return { ended: 'killed' };
    }
    return exitCode === 0 ? { ended: 'done', result: JSON.parse(stdout) } : { ended: 'failed', error: stderr };
  }

  #processes(): string[] {
    const isOurs = (pid: string) => {
      try {
        return readFileSync(`/proc/${pid}/environ`, 'latin1').includes(`HOME=${this.world.root}`);
      } catch {
        return false;
      }
    };
    return readdirSync('/proc').filter((name) => /^\d+$/.test(name) && isOurs(name));
  }

  #mend(): void {
    for (const file of [this.#killFile, join(this.#copies, 'cut'), join(this.#copies, 'blip')])
      rmSync(file, { force: true });
  }
}
