import type { ProgramCall } from '../effects.ts';
import { sevenZip, tar } from './archives.ts';
import type { Arguments } from './arguments.ts';
import { make } from './builds.ts';
import { mounts } from './containers.ts';
import { chmod, copy, dd, link, move } from './copy.ts';
import { git } from './git.ts';
import { evaluate, interpreter, java } from './interpreters.ts';
import { sshKeygen, visudo } from './keys.ts';
import { env, flock, later, screen, shell, shellWithFlag, sudo, tmux } from './launchers.ts';
import { fd, find, parallel, xargs } from './search.ts';
import type { Program } from './table.ts';
import { awk, jq, list, mktemp, print, sed, tee, which, yq } from './text.ts';
import { curl, httpie, remoteCopy, socket, ssh, wget } from './transfers.ts';

/** For the programs whose arguments are a language of their own. The tables name these under `handler`. */
export const HANDLERS: Record<string, (call: ProgramCall, parsed: Arguments, program: Program) => void> = {
  awk,
  chmod,
  copy,
  curl,
  dd,
  env,
  evaluate,
  fd,
  find,
  flock,
  git,
  httpie,
  interpreter,
  java,
  jq,
  later,
  link,
  list,
  make,
  mktemp,
  mounts,
  move,
  parallel,
  print,
  remoteCopy,
  screen,
  sed,
  sevenZip,
  shell,
  shellWithFlag,
  socket,
  ssh,
  sshKeygen,
  sudo,
  tar,
  tee,
  tmux,
  visudo,
  wget,
  which,
  xargs,
  yq,
};
