import { join } from 'node:path';
import { kindOf } from '../../../src/base/host/folders.ts';
import { isWithin } from '../../../src/base/paths.ts';
import type { Protections } from '../../../src/policy/types.ts';

// A path that the host lacks has only its name to say what it would be.
const FILE_NAME = /(rc|credentials|pass|token|history|\w\.\w+)$/;

export type KeyStore = { path: string; isFolder: boolean };

function isFolder(path: string): boolean {
  const kind = kindOf(path);
  return kind ? kind === 'folder' : !FILE_NAME.test(path);
}

/** Whether a mount there would neither cover another, nor lie in one. */
export const isFree = (path: string, taken: string[]): boolean =>
  !taken.some((other) => isWithin(other, path) || isWithin(path, other));

/**
 * What a container's own home has empty and read-only, so that a write to a key store fails and does not seem to have
 * worked. They give way to `taken`, the paths of the workspace and other mounts.
 */
export function keyStoresIn(home: string, { hidden }: Protections, taken: string[]): KeyStore[] {
  const stores = [...new Set([join(home, '.ssh'), join(home, '.npmrc'), ...hidden])].filter(
    (path) => path !== home && isWithin(home, path) && isFree(path, taken),
  );
  return stores
    .filter((path) => !stores.some((other) => other !== path && isWithin(other, path)))
    .map((path) => ({ path, isFolder: isFolder(path) }));
}
