import type { Checkpoint, Comparison, Taken } from '../workspace/checkpoints.ts';
import { KEPT_DAYS } from '../workspace/keep.ts';
import { someOf } from '../workspace/names.ts';
import { counted } from './text.ts';

export const describeNotCovered = (paths: string[]): string =>
  `Undo does not cover ${someOf(paths)}: protected, unreadable, too large (\`checkpoints.max_file_size\`, \`max_size\`), a new repository's history, or ignored then or now.`;

export const describeWithoutHistory = (folders: string[]): string =>
  `Removing ${someOf(folders.map((folder) => `${folder}/.git`))} would be beyond undo: it is unreadable, a link, or too large for \`checkpoints.max_size\`.`;

export const describeBeyondUndo = (paths: string[]): string =>
  `What this command does to ${someOf(paths)} is beyond undo: no checkpoint holds it.`;

export const describeKept = (path: string, copy: string): string =>
  `Undo does not cover ${path}. What was in it is kept for ${KEPT_DAYS} days at ${copy}.`;

export function describeTaken({ skipped, crowdedOut, isOverLimit, abandoned }: Taken): string[] {
  const hadNoRoom = new Set(crowdedOut);
  const others = skipped.filter((path) => !hadNoRoom.has(path));
  return [
    others.length > 0 && describeNotCovered(others),
    crowdedOut.length > 0 &&
      `Undo does not cover ${someOf(crowdedOut)}: one checkpoint may take half of \`checkpoints.max_size\`. Raise that, or ignore the files.`,
    isOverLimit &&
      `The checkpoints are over \`checkpoints.max_size\`. All that is left is the latest turn, and what an undo replaced, which stays for ${KEPT_DAYS} days.`,
    abandoned !== undefined &&
      `The undo to checkpoint ${abandoned} was cut short, and only some files are back. \`cordon undo ${abandoned}\` finishes it.`,
  ].filter((line) => line !== false);
}

function ageOf({ time }: Checkpoint): string {
  const minutes = Math.floor((Date.now() - Date.parse(time)) / 60_000);
  if (minutes < 1) return 'less than a minute';
  if (minutes < 120) return counted(minutes, 'minute');
  return minutes < 48 * 60
    ? counted(Math.floor(minutes / 60), 'hour')
    : counted(Math.floor(minutes / (24 * 60)), 'day');
}

export const askFurtherBack = ({ checkpoint, changes }: Comparison): string =>
  `The last turn or command changed nothing that undo covers. The latest that differs is ${describeCheckpoint(checkpoint)}, ` +
  `which is ${ageOf(checkpoint)} old. Going back to it takes back your own work since then too, in ${someOf(changes.map(({ path }) => path))}.`;

export const describeCheckpoint = ({ id, reason }: Checkpoint): string => `checkpoint ${id}, from before ${reason}`;

/** What an undo did, in lines. */
export function describeUndo({ checkpoint, changes, notCovered }: Comparison): string[] {
  const done = changes.map(({ path, change }) => `${change === 'added' ? 'removed ' : 'restored'} ${path}`);
  return [
    ...done,
    done.length
      ? `Back at ${describeCheckpoint(checkpoint)}. It is ${ageOf(checkpoint)} old. Undo again to take this back.`
      : `Nothing has changed since ${describeCheckpoint(checkpoint)}.`,
    ...(notCovered.length ? [describeNotCovered(notCovered)] : []),
    'Ignored files, commits and all outside the workspace stay as they are.',
  ];
}
