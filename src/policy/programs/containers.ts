import { isWithin } from '../../base/paths.ts';
import type { ProgramCall } from '../effects.ts';
import { absolute, normalise } from '../paths/path.ts';
import type { Arguments } from './arguments.ts';

const SYSTEM = /^\/((etc|boot|dev|proc|sys|root|run|usr|var|home|Users)|(var\/)?run\/.*|var\/lib\/docker|.*\.sock)?$/;

/** What a new container is given of the host. What it runs stays inside it. */
export function mounts(call: ProgramCall, parsed: Arguments): void {
  const volumes = parsed.values('-v --volume').map((volume) => {
    const [source = '', , options = ''] = volume.replace(/^=/, '').split(':');
    return { source: volume.includes(':') ? source : '', readOnly: /\bro\b/.test(options) };
  });
  const binds = parsed.values('--mount').map((mount) => ({
    source: /(?:^|,)(?:source|src)=([^,]+)/.exec(mount)?.[1] ?? '',
    readOnly: /(^|,)(ro|readonly)(=true|=1)?(,|$)/.test(mount),
  }));
  const home = call.variable('HOME');
  for (const { source, readOnly } of [...volumes, ...binds]) {
    if (!/^[./~]/.test(source)) continue;
    const path = normalise(
      absolute(
        call.cwd,
        source.replace(/^~/, () => home),
      ),
    );
    const isPrivate = isWithin(path, home) || (path.startsWith(`${home}/.`) && !isWithin(call.cwd, path));
    if (SYSTEM.test(path) || isPrivate) call.notice('host-mount', path);
    else if (!readOnly && !isWithin(call.cwd, path)) call.touch('write', path, { folder: true });
  }
}
