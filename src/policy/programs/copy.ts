import type { ProgramCall } from '../effects.ts';
import { absolute, baseName } from '../paths/path.ts';
import { isUnknown, STAR } from '../placeholders.ts';
import type { Arguments } from './arguments.ts';

type Placing = {
  sources: string[];
  target: string;
  intoFolder?: boolean;
  neverInto?: boolean;
  recursive?: boolean;
  onEntry?: boolean;
};

const isSurelyFolder = ({ sources, target, intoFolder }: Placing): boolean =>
  intoFolder || sources.length > 1 || /(^|\/)\.{0,2}$/.test(target);

/** Where each source lands: at the target, or inside it if it is a folder. */
export function writeCopies(call: ProgramCall, placing: Placing): void {
  const { sources, target, neverInto, recursive, onEntry } = placing;
  const into = isSurelyFolder(placing);
  for (const source of sources) {
    const name = baseName(source);
    const details = { recursive, filled: !onEntry, copyOf: name, onEntry };
    if (neverInto || name === '.' || name === '..') call.touch('write', target, { ...details, onEntry: false });
    else if (into) call.touch('write', absolute(target, isUnknown(name) ? STAR : name), details);
    else call.touch('write', target, { ...details, child: isUnknown(name) ? STAR : name });
    if (call.content(source)?.fetched) for (const copy of [target, absolute(target, name)]) call.download(copy);
  }
}

function placingOf(parsed: Arguments): Placing | undefined {
  const folder = parsed.value('-t --target-directory');
  const target = folder ?? parsed.operands.at(-1);
  const sources = folder === undefined ? parsed.operands.slice(0, -1) : parsed.operands;
  if (target === undefined) return undefined;
  return { sources, target, intoFolder: folder !== undefined, neverInto: parsed.has('-T --no-target-directory') };
}

export function copy(call: ProgramCall, parsed: Arguments): void {
  if (call.name === 'install' && parsed.has('-d --directory')) {
    for (const path of parsed.operands) call.touch('write', path, { folder: true });
    return;
  }
  const placing = placingOf(parsed);
  if (!placing) return;
  const recursive = call.name === 'ditto' || parsed.has('-r -R -a --recursive --archive');
  for (const source of placing.sources) call.touch('read', source, { recursive });
  if (!parsed.has('--parents')) writeCopies(call, { ...placing, recursive });
  else for (const source of placing.sources) call.touch('write', `${placing.target}/${source}`, { recursive });
}

export function move(call: ProgramCall, parsed: Arguments): void {
  const placing = placingOf(parsed);
  if (!placing) return;
  for (const source of placing.sources) {
    call.touch('move', source, { recursive: true, onEntry: true });
    call.moved(source, placing.target);
  }
  writeCopies(call, { ...placing, recursive: true, onEntry: true });
}

export function link(call: ProgramCall, parsed: Arguments): void {
  const alone = parsed.operands.length === 1 && !parsed.has('-t --target-directory');
  const placing = alone ? { sources: parsed.operands, target: '.' } : placingOf(parsed);
  if (!placing) return;
  writeCopies(call, { ...placing, onEntry: true });
  const symbolic = parsed.has('-s --symbolic');
  for (const source of placing.sources) {
    // A hard link is a second name, which no later check can trace back.
    if (!symbolic) call.touch('read', source);
    const pointsTo = symbolic && !parsed.has('-r --relative') ? source : absolute(call.cwd, source);
    call.link(isSurelyFolder(placing) ? absolute(placing.target, baseName(source)) : placing.target, pointsTo);
  }
}

export function dd(call: ProgramCall): void {
  for (const arg of call.args) {
    if (arg.startsWith('if=')) call.touch('read', arg.slice(3));
    if (arg.startsWith('of=')) call.touch('write', arg.slice(3), { filled: true });
  }
  if (call.args.some((arg) => arg.startsWith('if='))) call.print({ local: true });
}

/** `chmod -w file` has a mode that looks like a flag. */
export function chmod(call: ProgramCall, parsed: Arguments): void {
  const modeIsFlag = parsed.has('--reference') || call.args.some((arg) => /^-[rwxXst]+(,|$)/.test(arg));
  const recursive = parsed.has('-R --recursive');
  for (const path of parsed.operands.slice(modeIsFlag ? 0 : 1)) call.touch('alter', path, { recursive });
}
