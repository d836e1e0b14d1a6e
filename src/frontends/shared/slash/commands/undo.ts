import { CordonError } from '../../../../base/errors.ts';
import { clip, startOf } from '../../../../base/text/clip.ts';
import { counted } from '../../../../base/text/format.ts';
import { describeCheckpoint, describeNotCovered, describeUndo } from '../../../../workspace/checkpoints/format.ts';
import { diffWorkspace, undoWorkspace } from '../../../../workspace/checkpoints/undo.ts';
import type { SlashCommand } from '../types.ts';

const MAX_DIFF_CHARS = 60_000;
const MAX_NEWS_CHARS = 2000;

function checkpointIn(args: string): number | undefined {
  if (/^\d{0,9}$/.test(args)) return args ? Number(args) : undefined;
  throw new CordonError('INVALID_ARGUMENT', "Give a checkpoint's number, or nothing. `cordon undo --list` shows them.");
}

export const diffCommand: SlashCommand = {
  name: 'diff',
  usage: '[NUMBER]',
  summary: 'show what has changed since the last checkpoint',
  async run(args, { conversation, signal }) {
    const id = checkpointIn(args);
    const decoder = new TextDecoder();
    let patch = '';
    const onPatch = (bytes: Buffer): void => {
      if (patch.length <= MAX_DIFF_CHARS) patch += decoder.decode(bytes, { stream: true });
    };
    const { checkpoint, changes, omissions } = await conversation.use(
      ({ sandbox }) => diffWorkspace(sandbox, { id, onPatch, signal }),
      signal,
    );
    const lines = [
      startOf(patch, MAX_DIFF_CHARS).trimEnd(),
      patch.length > MAX_DIFF_CHARS && '… `cordon diff` shows the rest.',
      `${counted(changes.length, 'file')} changed since ${describeCheckpoint(checkpoint)}.`,
      ...describeNotCovered(omissions),
    ];
    return { text: lines.filter(Boolean).join('\n'), layout: 'diff' };
  },
};

export const undoCommand: SlashCommand = {
  name: 'undo',
  usage: '[NUMBER]',
  summary: 'take back what /diff shows; a second /undo restores it',
  async run(args, { conversation, signal, confirm }) {
    const id = checkpointIn(args);
    const undone = await conversation.use(
      ({ sandbox }) => undoWorkspace(sandbox, { id, confirm, interruption: () => signal }),
      signal,
    );
    const paths = clip(JSON.stringify(undone.changes.map(({ path }) => path)), MAX_NEWS_CHARS);
    if (undone.changes.length > 0) {
      conversation.tellModel(`The user put these files back to ${describeCheckpoint(undone.checkpoint)}: ${paths}`);
    }
    return { text: describeUndo(undone).join('\n') };
  },
};
