import { readFileSync, readlinkSync } from 'node:fs';
import { hostname } from 'node:os';
import { codeOf, orUndefined } from '../errors.ts';

/** Tells a process from a later one with its id. The last three are empty where there is no /proc. */
export type ProcessId = { pid: number; host: string; boot: string; namespace: string; started: string };

const orEmpty = (read: () => string): string => orUndefined(read)?.trim() ?? '';

/** The fields of /proc/PID/stat after the name, which may hold spaces. */
const statOf = (pid: number): string[] =>
  orEmpty(() => readFileSync(`/proc/${pid}/stat`, 'latin1').replace(/^.*\) /s, '')).split(' ');

const STARTED = 19;

export function thisProcess(): ProcessId {
  return {
    pid: process.pid,
    host: hostname(),
    boot: orEmpty(() => readFileSync('/proc/sys/kernel/random/boot_id', 'latin1')),
    namespace: orEmpty(() => readlinkSync('/proc/self/ns/pid')),
    started: statOf(process.pid)[STARTED] ?? '',
  };
}

/** `unseen` is a process of another machine or container that shares Cordon's home. It may well be alive. */
export function livenessOf({ pid, host, boot, namespace, started }: ProcessId): 'alive' | 'dead' | 'unseen' {
  const here = thisProcess();
  // A laptop's name changes with its network, so the boot says more.
  if (!boot || boot !== here.boot) {
    if (host !== here.host) return 'unseen';
    if (boot !== here.boot) return 'dead';
  }
  if (namespace !== here.namespace) return 'unseen';
  if (started) {
    const stat = statOf(pid);
    return stat[STARTED] === started && stat[0] !== 'Z' ? 'alive' : 'dead';
  }
  try {
    process.kill(pid, 0);
    return 'alive';
  } catch (error) {
    return codeOf(error) === 'ESRCH' ? 'dead' : 'alive';
  }
}
