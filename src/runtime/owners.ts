import { randomBytes } from 'node:crypto';
import { existsSync, readdirSync, readlinkSync, symlinkSync, unlinkSync } from 'node:fs';
import { join } from 'node:path';
import { CordonError, codeOf, messageOf } from '../base/errors.ts';
import { makePrivateFolder } from '../base/host/folders.ts';
import { livenessOf, type ProcessId, thisProcess } from '../base/host/liveness.ts';

/** `watching` is a process that only follows a detached command, and so leaves by itself when that is stopped. */
type Use = { id: string; backend: string; watching?: boolean };

export type SandboxClaim = Use & { owner: ProcessId; live: boolean; remove(): void };

const folderIn = (home: string): string => join(home, 'owners');

function removeClaim(path: string): void {
  try {
    unlinkSync(path);
  } catch (error) {
    if (codeOf(error) !== 'ENOENT') throw error;
  }
}

/** Says that this process uses the sandbox, until the returned function is called. It must precede the sandbox. */
export function claimSandbox(home: string, use: Use): () => void {
  const path = join(folderIn(home), `${use.id}-${randomBytes(4).toString('hex')}`);
  makePrivateFolder(folderIn(home));
  try {
    // A link is made together with its text, so nobody sees half a claim.
    symlinkSync(JSON.stringify({ ...use, owner: thisProcess() }), path);
  } catch (cause) {
    throw new CordonError('IO', `Cannot write to ${folderIn(home)}: ${messageOf(cause)}. Make room there.`, { cause });
  }
  return () => removeClaim(path);
}

export function readClaims(home: string): SandboxClaim[] {
  const folder = folderIn(home);
  return (existsSync(folder) ? readdirSync(folder) : []).flatMap((name) => {
    const path = join(folder, name);
    try {
      const claim: Use & { owner: ProcessId } = JSON.parse(readlinkSync(path));
      return { ...claim, live: livenessOf(claim.owner) !== 'dead', remove: () => removeClaim(path) };
    } catch {
      // It was released meanwhile, or is not a claim.
      return [];
    }
  });
}
