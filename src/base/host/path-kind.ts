import { statSync } from 'node:fs';

/** What a path on the host leads to, for a mount: all that is not a folder is a file. Undefined if it cannot be reached. */
export function kindOf(path: string): 'folder' | 'file' | undefined {
  try {
    return statSync(path).isDirectory() ? 'folder' : 'file';
  } catch {
    return undefined;
  }
}
