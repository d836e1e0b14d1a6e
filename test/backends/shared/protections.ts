import { basename, join } from 'node:path';

/** What the default pack asks of a driver, written out so that driver tests do not move with the pack. */
export function protectionsAt({ home, workspace, temp }, more = {}) {
  const inHome = (...names) => names.map((name) => join(home, name));
  const isEnv = (path) => /^\.env(\.(?!example$).+)?$/.test(basename(path));
  return {
    writableRoots: [
      ...(`${home}/`.startsWith(`${workspace}/`) ? [] : [workspace]),
      temp,
      ...(more.writableRoots ?? []),
    ],
    readOnly: [...inHome('.cordon', '.bashrc'), ...(more.readOnly ?? [])],
    hidden: [...inHome('.ssh', '.aws', '.netrc', '.npmrc'), ...(more.hidden ?? [])],
    visible: inHome('.ssh/known_hosts', '.ssh/config', '.ssh/*.pub'),
    classify: (path) => more.classify?.(path) ?? (isEnv(path) ? 'read-only' : undefined),
    ...more.instead,
  };
}
