import type { ProgramCall } from '../effects.ts';
import { absolute, normalise } from '../paths/path.ts';
import { Arguments } from './arguments.ts';

const TAR_VALUES =
  '-f -C -T -X -I -b -g -H -K -L -N -V --file --directory --files-from --exclude --exclude-from --use-compress-program ' +
  '--to-command --transform --strip-components --owner --group --mode --mtime --format --checkpoint-action';

/** `tar czf out.tgz src` is `tar -c -z -f out.tgz src`. */
function withDashes([first = '', ...rest]: string[]): string[] {
  if (!/^[A-Za-z]{1,20}$/.test(first)) return [first, ...rest];
  return [
    ...[...first].flatMap((letter) =>
      'fCTXIbgHKLNV'.includes(letter) ? [`-${letter}`, rest.shift() ?? ''] : `-${letter}`,
    ),
    ...rest,
  ];
}

export function tar(call: ProgramCall): void {
  const parsed = new Arguments(withDashes(call.args), { values: TAR_VALUES });
  const archive = parsed.value('-f --file') ?? '-';
  const folder = parsed.values('-C --directory').reduce(absolute, call.cwd);
  const actions = parsed.values('--checkpoint-action').flatMap((it) => (it.startsWith('exec=') ? it.slice(5) : []));
  for (const command of [...parsed.values('-I --use-compress-program --to-command'), ...actions]) {
    call.shell(command, { input: { piped: true } });
  }
  if (parsed.has('-c -r -u -A --create --append --update --concatenate --delete')) {
    if (archive === '-') call.print({ local: true });
    else call.touch('write', archive);
    const listed = parsed.value('-T --files-from') === '-' ? (call.input.names ?? []) : [];
    for (const member of [...parsed.operands, ...listed]) {
      const path = absolute(folder, member);
      call.touch('read', path, { recursive: true });
      if (parsed.has('--remove-files')) call.touch('delete', path, { recursive: true, onEntry: true });
    }
  } else if (parsed.has('-x --extract --get') && !parsed.has('-O --to-stdout')) {
    call.touch('write', folder, { folder: true });
    // Unpacked among the project's own files, a download cannot be told from them.
    if (call.content(archive)?.fetched && normalise(folder) !== call.folders.workspace) call.download(folder);
    const keepsRoot = parsed.has('-P --absolute-names');
    for (const member of parsed.operands)
      call.touch('write', keepsRoot ? absolute(folder, member) : `${folder}/${member}`);
  }
}

/** 7z and rar: a command letter, the archive, then files. */
export function sevenZip(call: ProgramCall, parsed: Arguments): void {
  const [command = '', archive = '', ...files] = parsed.operands;
  if (/^[audm]$/.test(command)) {
    call.touch('write', archive);
    for (const path of command === 'd' ? [] : files) {
      call.touch('read', path, { recursive: true });
      if (command === 'm' || parsed.has('-sdel -df')) call.touch('delete', path, { recursive: true, onEntry: true });
    }
  } else if (/^[xe]$/.test(command)) {
    const named = call.name.includes('rar') ? files.at(-1) : call.args.find((arg) => arg.startsWith('-o'))?.slice(2);
    call.touch('write', named?.replace(/^~(?=\/)/, call.variable('HOME')) || '.', { folder: true });
  }
}
