import { existsSync } from 'node:fs';
import { dirname } from 'node:path';
import {
  CordonError,
  type Environment,
  findProgramOrExplain,
  isCredentialName,
  type SandboxRequest,
  trustedEnv,
} from '../kit.ts';
import { type ApptainerOptions, isUri } from './options.ts';

const NEEDED = /^(USER|LANG|LD_LIBRARY_PATH|(https?|no|all)_proxy|(APPTAINER|SINGULARITY)_(CACHE|TMP|CONFIG)DIR)$/i;

export function findApptainer({ binary }: ApptainerOptions, { hostEnv, workspace }: SandboxRequest): string {
  const names = binary ? [binary] : ['apptainer', 'singularity'];
  const found = names.map((name) => findProgramOrExplain(name, hostEnv, workspace)).find(Boolean);
  if (found) return found;
  throw new CordonError(
    'BACKEND_UNREACHABLE',
    `Cannot find ${names.join(' or ')}. Install Apptainer, load its module (\`module load apptainer\`), or set ` +
      "the backend's `binary` to its path.",
  );
}

export function requireFiles({ image, mounts }: ApptainerOptions): void {
  if (!isUri(image) && !existsSync(image)) {
    throw new CordonError(
      'NOT_FOUND',
      `The image ${image} does not exist. Build one with \`apptainer build\`, or set \`image\` to a URI such as ` +
        'docker://debian:12.',
    );
  }
  const missing = mounts.find(({ source }) => !existsSync(source));
  if (missing) throw new CordonError('NOT_FOUND', `${missing.source}, in the backend's \`mounts\`, does not exist.`);
}

/** A short list, because variables such as a cluster's APPTAINER_BIND act as flags and would open the container. */
export function programEnvironment(program: string, { hostEnv, hostHome, workspace }: SandboxRequest): Environment {
  const trusted = trustedEnv(hostEnv, workspace);
  const allowed = Object.entries(trusted).filter(
    ([name, value]) => NEEDED.test(name) && !isCredentialName(name, value),
  );
  // An installation off the PATH, such as conda's, keeps squashfuse beside the program.
  const PATH = `${trusted.PATH}:${dirname(program)}`;
  return { ...Object.fromEntries(allowed), HOME: hostHome, PATH };
}
