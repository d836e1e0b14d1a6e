import { existsSync, mkdirSync, writeFileSync } from 'node:fs';
import { join, relative } from 'node:path';
import { checkedContent, isSameEntry, type NewMemory } from '../../agent/memory/entries.ts';
import { readNotes } from '../../agent/memory/prompt.ts';
import { StoredMemory } from '../../agent/memory/stored.ts';
import { discover } from '../../agent/skills/discover.ts';
import { listingOf, readFolder } from '../../agent/skills/folder.ts';
import { filesToCopy } from '../../agent/skills/install.ts';
import { NO_FILES, type SkillChange, SkillLibrary, scanSkills, skillFolderFor } from '../../agent/skills/library.ts';
import { messageOf } from '../../base/errors.ts';
import { isCredentialName } from '../../base/secrets/names.ts';
import { createRedactor } from '../../base/secrets/redact.ts';
import { openStore, type Store, storeFile } from '../../base/store/store.ts';
import { counted } from '../../base/text/format.ts';
import { readDotenv } from '../../config/dotenv.ts';
import type { ConfigLocations } from '../../config/locations.ts';
import type { ImportPlan, ImportStep } from './plan.ts';

const MEMORY_FILES = [
  ['memory', 'memories/MEMORY.md'],
  ['user', 'memories/USER.md'],
] as const;
const NOTHING: ImportPlan = { carried: [], leftOut: [], warnings: [], async apply() {} };

async function withStore<Result>(home: string, work: (store: Store) => Result | Promise<Result>): Promise<Result> {
  using store = openStore(home);
  return await work(store);
}

async function planMemories(hermesHome: string, { home, env }: ConfigLocations): Promise<ImportPlan> {
  const variables = [...Object.entries(readDotenv(join(hermesHome, '.env')).values), ...Object.entries(env)];
  const redact = createRedactor(
    variables.flatMap(([name, value]) => (value && isCredentialName(name, value) ? value : [])),
  );
  // History counts too, so that a second import does not bring back what has been replaced since.
  const known = existsSync(storeFile(home)) ? await withStore(home, (store) => new StoredMemory(store).all()) : [];
  const plan: ImportPlan = { ...NOTHING, carried: [], leftOut: [] };
  const entries: NewMemory[] = [];
  for (const [target, file] of MEMORY_FILES) {
    const countBefore = entries.length;
    const texts = readNotes(join(hermesHome, file)).split(/^[ \t]*§[ \t]*$/m);
    for (const [index, text] of texts.filter((each) => each.trim()).entries()) {
      try {
        const source = { by: 'import', conversationId: null, messageId: null } as const;
        const entry = { target, project: null, content: checkedContent(text, redact), source };
        if (![...known, ...entries].some((other) => isSameEntry(other, entry))) entries.push(entry);
      } catch (error) {
        plan.leftOut.push({ what: `${file}, entry ${index + 1}`, why: messageOf(error) });
      }
    }
    const count = entries.length - countBefore;
    if (count > 0) plan.carried.push(`${file}: ${counted(count, 'entry', 'entries')}`);
  }
  if (entries.length === 0) return plan;
  const changes = entries.map((entry) => ({ action: 'add' as const, entry }));
  return { ...plan, apply: () => withStore(home, (store) => new StoredMemory(store).apply(changes)) };
}

async function planSoul(hermesHome: string, { home }: ConfigLocations): Promise<ImportPlan> {
  const [soul, path] = [readNotes(join(hermesHome, 'SOUL.md')), join(home, 'SOUL.md')];
  if (!soul || readNotes(path) === soul) return NOTHING;
  if (readNotes(path))
    return { ...NOTHING, leftOut: [{ what: 'SOUL.md', why: `${path} is already there, and is kept` }] };
  return {
    ...NOTHING,
    carried: ['SOUL.md'],
    async apply() {
      mkdirSync(home, { recursive: true, mode: 0o700 });
      writeFileSync(path, `${soul}\n`, { mode: 0o600 });
    },
  };
}

async function planSkills(hermesHome: string, { home }: ConfigLocations): Promise<ImportPlan> {
  const { found, problems } = discover(join(hermesHome, 'skills'));
  const folders = new Map(scanSkills(home, []).skills.map(({ name, folder }) => [name, folder]));
  const changes: SkillChange[] = [];
  for (const skill of found) {
    const { name, category, folder } = skill;
    const [after, other] = [filesToCopy(skill, undefined, problems), folders.get(name)];
    try {
      if (!after || (other && listingOf(readFolder(other).files) === listingOf(after))) continue;
      if (other) throw new Error(`${other} has that name, and is kept`);
      const change = { name, category, before: NO_FILES, after, note: 'imported from Hermes Agent' };
      skillFolderFor(home, change, undefined);
      changes.push(change);
      folders.set(name, folder);
    } catch (error) {
      problems.push({ path: folder, why: messageOf(error) });
    }
  }
  const leftOut = problems.map(({ path, why }) => ({ what: relative(hermesHome, path), why }));
  if (changes.length === 0) return { ...NOTHING, leftOut };
  const saveAll = (store: Store): void => {
    const library = new SkillLibrary(store, home);
    for (const change of changes) library.save(change, undefined);
  };
  return {
    ...NOTHING,
    leftOut,
    carried: [`skills: ${changes.map(({ name }) => name).join(', ')}`],
    apply: () => withStore(home, saveAll),
  };
}

export const personalSteps: ImportStep[] = [planMemories, planSoul, planSkills];
