import { lchownSync, lstatSync, mkdirSync, realpathSync, statSync, writeFileSync } from 'node:fs';
import { dirname, join, relative } from 'node:path';
import type { MountSettings } from 'dockerode';
import { CordonError, foldersBetween, isWithin, kindOf } from '../kit.ts';

/** A `tmpfs` is an empty folder that cannot be written, and has no source. */
export type Mount = { type: 'bind' | 'volume' | 'tmpfs'; source: string; target: string; readOnly: boolean };

export const bind = (source: string, target: string, readOnly = false): Mount => ({
  type: 'bind',
  source,
  target,
  readOnly,
});
export const emptyFolder = (target: string): Mount => ({ type: 'tmpfs', source: '', target, readOnly: true });

export const realPathIfPresent = (path: string): string | undefined => kindOf(path) && realpathSync.native(path);

/** The innermost mount that `path` lies strictly inside. */
export function mountAround(mounts: Mount[], path: string): Mount | undefined {
  const around = mounts.filter(({ target }) => target !== path && isWithin(target, path));
  return around.sort((a, b) => b.target.length - a.target.length)[0];
}

/** The later of two mounts on one path wins, and nothing can be mounted inside an empty folder. */
export function settle(mounts: Mount[]): Mount[] {
  const unique = [...new Map(mounts.map((mount) => [mount.target, mount])).values()];
  const empty = unique.filter(({ type }) => type === 'tmpfs');
  return unique.filter(({ target }) => !mountAround(empty, target)).sort((a, b) => (a.target < b.target ? -1 : 1));
}

function makeMountPoint(root: string, path: string, isFile: boolean): void {
  for (const part of [...foldersBetween(root, path), path]) {
    const found = lstatSync(part, { throwIfNoEntry: false });
    if (found?.isSymbolicLink() || (found && found.isDirectory() === (part === path && isFile))) {
      throw new CordonError(
        'CONFIG',
        `Cannot mount over ${path}: ${part} is a link, or the wrong kind of file. Move it, or take it out of \`shadow\` or \`mounts\`.`,
      );
    }
    if (found) continue;
    if (part === path && isFile) writeFileSync(part, '', { flag: 'a' });
    else mkdirSync(part, { recursive: true });
    if (process.getuid?.() !== 0) continue;
    const { uid, gid } = statSync(dirname(part));
    lchownSync(part, uid, gid);
  }
}

/** The paths on the host that mounts sit on. Left to itself, the daemon would make the missing ones as root. */
export function makeMountPoints(mounts: Mount[]): string[] {
  return mounts.flatMap((mount) => {
    const outer = mountAround(mounts, mount.target);
    if (outer?.type !== 'bind') return [];
    const path = join(outer.source, relative(outer.target, mount.target));
    makeMountPoint(outer.source, path, mount.type === 'bind' && kindOf(mount.source) === 'file');
    return [path];
  });
}

export function mountSettings({ type, source, target, readOnly }: Mount): MountSettings {
  const settings = { Type: type, Source: source, Target: target, ReadOnly: readOnly };
  return type === 'tmpfs' ? { ...settings, TmpfsOptions: { SizeBytes: 4096, Mode: 0o555 } } : settings;
}
