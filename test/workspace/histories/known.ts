// Histories that once lost a file or undid the wrong thing. They are too particular to come up in every quick run.
const turn = (place, ...edits) => ({ step: 'turn', place, edits });
const user = (edit) => ({ step: 'user', edit });
const undo = { step: 'undo', place: 'shared' };

export const KNOWN = {
  'a turn has more steps than checkpoints are kept': [{ limits: { keep: 2 } }, { step: 'crowd', asTurn: true }, undo],
  'a large file is renamed in a copy, and the link is cut on the way back': [
    { large: 'a.txt' },
    { ...turn('copy', { do: 'rename', path: 'a.txt', to: 'data' }), cut: { after: 60_000 } },
  ],
  'a turn stops ignoring a file that is newer than the last checkpoint': [
    { rules: ['*.log'] },
    user({ do: 'remove', path: 'b.log' }),
    turn('shared', { do: 'chmod', path: 'a.txt', mode: '644' }),
    user({ do: 'write', path: 'b.log' }),
    turn('shared', { do: 'ignore', rules: [] }),
    undo,
  ],
  'a turn adds a file to a folder that held only ignored ones': [
    { rules: ['*.log'] },
    user({ do: 'rename', path: 'data/e.csv', to: 'data/e.log' }),
    turn('shared', { do: 'write', path: 'data/e.csv' }),
    undo,
  ],
  'a turn removes a nested repository': [
    {},
    user({ do: 'nest', path: 'lib' }),
    turn('shared', { do: 'remove', path: 'lib' }),
    undo,
  ],
  'a tool replaces an ignored file and a private one': [
    { rules: ['*.log'] },
    user({ do: 'chmod', path: 'a.txt', mode: '600' }),
    turn('shared', { do: 'write_file', path: 'b.log' }, { do: 'write_file', path: 'a.txt' }),
    undo,
  ],
};
