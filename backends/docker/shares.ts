import { createHash } from 'node:crypto';
import { chmodSync, existsSync, mkdirSync, writeFileSync } from 'node:fs';
import { join, relative, resolve } from 'node:path';
import { CordonError } from '../../src/base/errors.ts';
import { kindOf } from '../../src/base/host/folders.ts';
import { expandHome, isWithin } from '../../src/base/paths.ts';
import type { Protections } from '../../src/policy/types.ts';
import type { SandboxRequest } from '../contract.ts';
import { scanWorkspace, type WorkspaceMount } from '../shared/plan/workspace-scan.ts';
import type { Account } from './account.ts';
import { bind, emptyFolder, type Mount, mountAround, realPathIfPresent } from './mount.ts';
import type { DockerOptions } from './options.ts';

const OWN_TEMP = /^\/(tmp|var\/tmp|dev(\/.*)?)$/;

/** What the container sees of the host, before anything in it is protected. The workspace comes first. */
export type Shares = { mounts: Mount[]; protections: Protections; notices: string[] };

export const protectionsOf = (request: SandboxRequest): Protections =>
  request.protections({ home: request.hostHome, workspace: request.workspace, temp: '/tmp' });

function furtherRoots(roots: string[], workspace: Mount, home: string, notices: string[]): Mount[] {
  return roots.flatMap((root) => {
    const real = realPathIfPresent(root);
    const inWorkspace = isWithin(workspace.source, root);
    // A link in the workspace may have been planted, so it never decides what is mounted.
    if (inWorkspace && (!workspace.readOnly || !real || !isWithin(workspace.source, real))) return [];
    if (real && !isWithin(real, realPathIfPresent(home) ?? home)) return [bind(real, inWorkspace ? real : root)];
    notices.push(
      `The safe root ${root} is not mounted in the container, since it ${real ? 'holds your home folder' : 'does not exist'}.`,
    );
    return [];
  });
}

function extraMounts(options: DockerOptions, home: string): Mount[] {
  return options.mounts.map((mount) => {
    const source = mount.type === 'bind' ? realPathIfPresent(mount.source) : mount.source;
    if (source)
      return {
        ...mount,
        source,
        target: resolve('/', expandHome(mount.target, home)),
      };
    throw new CordonError(
      'CONFIG',
      `The docker backend's \`mounts\` names ${mount.source}, which does not exist. Create it, or remove the entry.`,
    );
  });
}

/** Only reads the host. */
export function findShares(options: DockerOptions, request: SandboxRequest): Shares {
  const protections = protectionsOf(request);
  const notices: string[] = [];
  const roots = protections.writableRoots.filter((root) => !OWN_TEMP.test(root) || root === request.workspace);
  const writable = roots.some((root) => isWithin(realPathIfPresent(root) ?? root, request.workspace));
  const workspace = bind(request.workspace, request.workspace, !writable);
  const offLimits = [...protections.hidden, ...protections.readOnly].map((path) => realPathIfPresent(path) ?? path);
  const others = [
    ...furtherRoots(roots, workspace, request.hostHome, notices),
    ...extraMounts(options, request.hostHome),
  ].map((mount) => (offLimits.some((path) => isWithin(path, mount.source)) ? { ...mount, readOnly: true } : mount));
  return { mounts: [workspace, ...others], protections, notices };
}

/** Docker has no `nodev` bind, so /dev/null would swallow writes. Without capabilities, even root cannot open this. */
function unreadableFile(stateDir: string): string {
  const path = join(stateDir, 'unreadable');
  if (!existsSync(path)) writeFileSync(path, '', { mode: 0, flag: 'a' });
  return path;
}

export type ScannedShares = Awaited<ReturnType<typeof scanShares>>;

/** The shares, and what is protected in each. */
export async function scanShares(options: DockerOptions, request: SandboxRequest) {
  const { mounts, protections, notices } = findShares(options, request);
  const folders = mounts.filter(({ type, source }) => type === 'bind' && kindOf(source) === 'folder');
  const scans = await Promise.all(
    folders.map(async (share) => ({
      share,
      ...(await scanWorkspace({ workspace: share.source, protections, hostEnv: request.hostEnv })),
    })),
  );
  return {
    mounts,
    protections,
    scans,
    notices: [...notices, ...scans.flatMap((scan) => scan.notices)],
    changed: () => scans.map((scan) => scan.changed()).find(Boolean),
  };
}

/** The mounts that go over the shares to protect what is in them, and those of a linked worktree's repository. */
export function protectShares({ mounts: shares, scans }: ScannedShares, request: SandboxRequest): Mount[] {
  const translate = (share: Mount, { path, writable, hidden, pin }: WorkspaceMount): Mount[] => {
    const inside = isWithin(share.source, path);
    if (!inside && share !== shares[0]) return [];
    const target = inside ? join(share.target, relative(share.source, path)) : path;
    if (hidden)
      return [hidden === 'folder' ? emptyFolder(target) : bind(unreadableFile(request.stateDir), target, true)];
    const holder = shares.findLast((other) => other.target === target) ?? mountAround(shares, target) ?? share;
    // What another share covers is not this one's to show.
    if (inside && (holder.type !== 'bind' || join(holder.source, relative(holder.target, target)) !== path)) return [];
    return pin && holder.readOnly ? [] : [bind(path, target, !writable || holder.readOnly)];
  };
  return scans.flatMap(({ share, mounts }) => mounts.flatMap((mount) => translate(share, mount)));
}

/** The container's own `node_modules` and the like. They outlive it, so one command can install and the next can test. */
export function shadowMounts(options: DockerOptions, request: SandboxRequest, account: Account): Mount[] {
  return options.shadow.map((folder) => {
    const target = resolve(request.workspace, folder);
    const key = createHash('sha256').update(JSON.stringify([target, options.image, account.uid]));
    const source = join(request.cacheDir, 'docker', 'shadows', key.digest('hex').slice(0, 24));
    mkdirSync(source, { recursive: true, mode: 0o700 });
    // The folders above keep the host's other users out.
    chmodSync(source, account.isHostUser ? 0o755 : 0o777);
    return bind(source, target);
  });
}
