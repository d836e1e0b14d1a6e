// The apptainer backend: one `apptainer exec --containall` a sandbox, for clusters and other machines with no daemon.
import {
  type Driver,
  type Finding,
  messageOf,
  previewShares,
  type SandboxRequest,
  safeRootsOnHost,
  thisHost,
} from '../kit.ts';
import { ApptainerBackend } from './backend.ts';
import { type ApptainerOptions, isUri, readOptions } from './options.ts';
import { findApptainer, requireFiles } from './program.ts';
import { isRoot, ROOT_WARNING, traitsOf } from './traits.ts';

function diagnose(options: ApptainerOptions, request: SandboxRequest): Finding[] {
  const findings: Finding[] = [];
  try {
    findings.push({ level: 'ok', text: `Apptainer is at ${findApptainer(options, request)}.` });
    requireFiles(options);
    const state = isUri(options.image) ? 'is downloaded when first used' : 'exists';
    findings.push({ level: 'ok', text: `The image ${options.image} ${state}.` });
  } catch (error) {
    findings.push({ level: 'error', text: messageOf(error) });
  }
  if (isRoot()) findings.push({ level: 'warning', text: `${ROOT_WARNING}.`, fix: 'Run Cordon as an ordinary user.' });
  if (request.network === 'open') {
    findings.push({
      level: 'warning',
      text: "The container shares this machine's network, with its ports and abstract Unix sockets.",
      fix: 'Set `policy.network: none` where commands need no network.',
    });
  }
  return findings;
}

const apptainer: Driver = (reader) => {
  const options = readOptions(reader);
  return {
    create: (request) => new ApptainerBackend(options, request),
    writableOnHost: (request) => [
      ...safeRootsOnHost(request),
      ...options.mounts.flatMap(({ source, writable }) => (writable ? source : [])),
    ],
    async preview(request) {
      const { shares, roots } = await previewShares(thisHost(request, 'image'), request);
      return {
        possibleHarms: traitsOf(options, request, roots).possibleHarms,
        containerMounts: [...shares.map(({ path }) => path), ...options.mounts.map(({ target }) => target)],
        onHost: false,
      };
    },
    diagnose: async (request) => diagnose(options, request),
  };
};

export default apptainer;
