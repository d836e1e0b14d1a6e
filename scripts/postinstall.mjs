import { appendFileSync, existsSync } from 'node:fs';
import { ensureSqlite, fetchSqlite } from './sqlite.mjs';

const isClone = existsSync(new URL('../src', import.meta.url));

function say(line) {
  if (isClone || process.stderr.isTTY) return console.error(line);
  try {
    // npm hides what a dependency's script prints, and keeps a spinner on the line.
    appendFileSync('/dev/tty', `\r${line}\n`, { flag: 'r+' });
  } catch {
    console.error(line);
  }
}

// To install from git, npm first builds a throwaway clone, where nothing runs SQLite.
if (isClone && process.env._PACOTE_NO_PREPARE_) fetchSqlite({ say });
else ensureSqlite({ say });
