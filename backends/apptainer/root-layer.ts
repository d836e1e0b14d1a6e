import { createHash } from 'node:crypto';
import { existsSync, readdirSync } from 'node:fs';
import { join } from 'node:path';
import { findProgram, hostIdentityOf, makePrivateFolder, type SandboxRequest } from '../kit.ts';

/** One way to take writes to the image's own files. `prefix` goes before the program, `flags` after `exec`. */
export type RootLayer = { prefix: string[]; flags: string[]; notice?: string; inUse?: RootLayer };

/** Long enough for the container before a rebuild to let go. */
const LOCK_WAIT_SECONDS = '2';
const NOT_KEPT = 'changes outside the workspace, the home and /tmp will not be kept';

const IN_MEMORY: RootLayer = { prefix: [], flags: ['--writable-tmpfs'] };
const NONE: RootLayer = { prefix: [], flags: [] };

/** The ways to try, best first. Not every installation or file system allows an overlay. */
export function rootLayers(request: SandboxRequest, image: string): RootLayer[] {
  const { session, stateDir, hostEnv, workspace } = request;
  if (session === null) return [IN_MEMORY, NONE];
  const notice = `Apptainer cannot use an overlay in ${stateDir}, so ${NOT_KEPT}.`;
  const fallbacks = [IN_MEMORY, NONE].map((layer) => ({ ...layer, notice }));
  const flock = findProgram('flock', hostEnv, workspace);
  if (!flock) return fallbacks;

  // One image's changes make no sense over another.
  const key = createHash('sha256')
    .update(`${image}\0${hostIdentityOf(image)}`)
    .digest('hex');
  const overlay = join(stateDir, `overlay-${key.slice(0, 12)}`);
  const isNewImage = !existsSync(overlay) && readdirSync(stateDir).some((name) => name.startsWith('overlay-'));
  makePrivateFolder(overlay);
  const lasting: RootLayer = {
    // Two writers corrupt an overlay, and Apptainer does not lock one that is a folder.
    prefix: [flock, '--close', '--wait', LOCK_WAIT_SECONDS, `${overlay}.lock`],
    flags: ['--overlay', overlay],
    ...(isNewImage && { notice: 'The image has changed, so the session keeps only its workspace, home and /tmp.' }),
    inUse: {
      prefix: [],
      flags: ['--overlay', `${overlay}:ro`, '--writable-tmpfs'],
      notice: `Another container is writing to session ${session}, so ${NOT_KEPT}.`,
    },
  };
  return [lasting, ...fallbacks];
}
