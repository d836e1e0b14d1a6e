import type { ProgramCall } from '../effects.ts';
import type { Arguments } from './arguments.ts';

/** A makefile can do anything, but `make install PREFIX=/opt` says where. */
export function make(call: ProgramCall, parsed: Arguments): void {
  for (const path of parsed.values('-f --file')) if (call.content(path)?.fetched) call.notice('run-download', path);
  if (!parsed.operands.some((target) => /^(un)?install/.test(target)) || parsed.has('-n --dry-run')) return;
  const valueFor = (name: RegExp): string | undefined => parsed.operands.find((it) => name.test(it))?.replace(name, '');
  const folder = valueFor(/^DESTDIR=/) ?? valueFor(/^prefix=/i);
  if (folder) call.touch('write', folder, { folder: true });
}
