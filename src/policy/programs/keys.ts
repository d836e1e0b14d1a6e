import type { ProgramCall } from '../effects.ts';
import type { Arguments } from './arguments.ts';

export function sshKeygen(call: ProgramCall, parsed: Arguments): void {
  const home = call.variable('HOME');
  const file = parsed.value('-f');
  if (parsed.has('-R -H') && !parsed.has('-F')) call.touch('write', file ?? `${home}/.ssh/known_hosts`);
  else if (!parsed.has('-l -y -F -e -i -L -B -Q -Y -s -r -A')) {
    const key = file ?? `${home}/.ssh/id_${parsed.value('-t') ?? 'ed25519'}`;
    call.touch('write', key);
    call.touch('write', `${key}.pub`);
  }
}

export function visudo(call: ProgramCall, parsed: Arguments): void {
  if (!parsed.has('-c --check')) call.touch('write', parsed.value('-f --file') ?? parsed.operands[0] ?? '/etc/sudoers');
}
