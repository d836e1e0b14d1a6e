import { isWithin } from '../base/paths.ts';
import type { Judgement } from '../policy/types.ts';
import type { PathResolver } from './judge.ts';

/** By the text of `/proc/mounts`, in which a later mount covers an earlier one. */
export function isMountedReadOnly(table: string, path: string): boolean {
  const mounts = table.split('\n').map((line) => {
    const [, point = '', , options = ''] = line.split(' ');
    const folder = point.replace(/\\([0-7]{3})/g, (_, octal) => String.fromCharCode(Number.parseInt(octal, 8)));
    return { folder, readOnly: options.split(',').includes('ro') };
  });
  return mounts.findLast(({ folder }) => folder && isWithin(folder, path))?.readOnly ?? false;
}

/** Whether a write that needs approval would fail in a container even with it. When in doubt, the person is asked. */
export async function asksForReadOnly(
  resolver: PathResolver,
  { verdict, writes }: Judgement,
  signal: AbortSignal | undefined,
): Promise<boolean> {
  const asked = writes.filter((path) => verdict.reasons.some((it) => it.decision === 'ask' && it.path === path));
  if (!asked.length) return false;
  const table = (await resolver.mounts?.(signal)) ?? '';
  return asked.some((path) => isMountedReadOnly(table, path));
}
