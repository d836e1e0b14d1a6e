import { Option } from 'commander';
import { openConversations } from '../../../agent/conversations/conversations.ts';
import {
  checkedContent,
  fitting,
  isSameEntry,
  type MemoryEntry,
  type NewMemory,
  scopeOf,
} from '../../../agent/memory/entries.ts';
import { conversationsHolding, erase } from '../../../agent/memory/forget.ts';
import { limitsOf } from '../../../agent/memory/prompt.ts';
import { StoredMemory } from '../../../agent/memory/stored.ts';
import { openArchive, openSkills } from '../../../agent/personal.ts';
import { openScheduling } from '../../../agent/schedules/open.ts';
import { clipMiddle } from '../../../base/text/clip.ts';
import { table, visible, visibleLines } from '../../../base/text/format.ts';
import type { Runtime } from '../../../runtime/index.ts';
import { eraseQueued } from '../../gateway/tables.ts';
import type { DefineCommand } from '../command.ts';
import { notice } from '../output.ts';
import { type Listing, listByDefault, withRuntime } from '../with-runtime.ts';

type ForgetFlags = { conversation?: string[]; withConversations?: boolean };

type Forgotten = {
  erased: { entries: string[]; conversations: string[]; skillVersions: string[] };
  /** What still holds the text, and is the user's to change. */
  remaining: { conversations: string[]; schedules: string[]; files: string[] };
};

function eraseEverywhere(runtime: Runtime, ids: string[], flags: ForgetFlags): Forgotten {
  const { store, redact } = runtime;
  // The index's tables must be there.
  openArchive(runtime);
  const [memory, skills, { runs, schedules }] = [new StoredMemory(store), openSkills(runtime), openScheduling(runtime)];
  const entries = ids.flatMap((id) => memory.versionsOf(id));
  const named = (flags.conversation ?? []).map((id) => openConversations(store, redact).resume(id).id);
  const conversations = [
    ...new Set([...named, ...(flags.withConversations ? conversationsHolding(store, entries) : [])]),
  ];
  // The longest first, since one version of an entry may be part of another.
  const texts = entries.map(({ content }) => content).sort((a, b) => b.length - a.length);

  const skillVersions = skills.versions.erase(texts);
  runs.eraseAnswers(texts, conversations);
  eraseQueued(store, texts);
  // Last, since it also rebuilds the store's files.
  erase(store, entries, conversations);

  const quoting = schedules.list().filter(({ prompt }) => texts.some((text) => prompt.includes(text)));
  return {
    erased: { entries: [...new Set(entries.map(({ id }) => id))], conversations, skillVersions },
    remaining: {
      conversations: conversationsHolding(store, entries),
      schedules: quoting.map(({ id }) => id),
      files: skills.filesHolding(texts),
    },
  };
}

function describe({ erased, remaining }: Forgotten): string {
  const listed = (start: string, names: string[]): string[] =>
    names.length > 0 ? [`${start} ${names.join(' ')}`] : [];
  const lines = [
    ...listed('Erased entries:', erased.entries),
    ...listed('Erased conversations:', erased.conversations),
    ...listed('Erased the text from the stored versions of skills:', erased.skillVersions),
    ...listed(
      'Conversations that it came from or is quoted in remain. To erase them: cordon memory forget --conversation',
      remaining.conversations,
    ),
    ...remaining.schedules.map(
      (id) => `A schedule's prompt quotes it. To erase that: cordon cron remove ${id}, then cordon memory forget`,
    ),
    ...remaining.files.map((path) => `A skill quotes it. Edit it by hand before its next use stores it again: ${path}`),
  ];
  if (lines.length === 0) return "Nothing was named. What was deleted before is now gone from the store's files.\n";
  return lines.map((line) => `${visible(line)}\n`).join('');
}

function forget(runtime: Runtime, ids: string[], flags: ForgetFlags): Listing {
  const forgotten = eraseEverywhere(runtime, ids, flags);
  return { items: [forgotten], text: describe(forgotten) };
}

type Flags = { all?: boolean; user?: boolean; scope?: string };

const BY_HAND = { by: 'user', conversationId: null, messageId: null } as const;

async function list({ store, settings }: Runtime, _: string[], { all }: Flags): Promise<Listing> {
  const memory = new StoredMemory(store);
  const recalled = await memory.recall(settings.workspace);
  const shown = [...limitsOf(settings.memory)].flatMap(([wanted, limit]) =>
    fitting(
      recalled.filter(({ target }) => target === wanted),
      limit,
    ),
  );
  const inPrompt = new Set(shown.map(({ id }) => id));
  const items = (all ? memory.all() : recalled).map((entry) => ({ ...entry, inPrompt: inPrompt.has(entry.id) }));
  if (items.length === 0) {
    notice(`Nothing is remembered${all ? '' : ' here. --all shows other projects and the history'}.`);
    return { items, text: '' };
  }
  const rows = items.map((entry) => [
    entry.id,
    entry.target,
    (all && entry.project) || scopeOf(entry),
    entry.inPrompt ? 'in prompt' : entry.state.replace('current', 'searchable'),
    entry.content,
  ]);
  return { items, text: table([['ID', 'TARGET', 'SCOPE', 'STATE', 'TEXT'], ...rows]) };
}

function show(runtime: Runtime, [id = '']: string[]): Listing {
  const archive = openArchive(runtime);
  const items = new StoredMemory(runtime.store).versionsOf(id).map((entry) => {
    const { conversationId, messageId } = entry.source;
    const [request] = conversationId && messageId ? archive.read(conversationId, messageId, 0) : [];
    return { ...entry, request: request?.text ?? null };
  });
  const describe = ({ id, state, target, project, time, source, content, request }: (typeof items)[number]): string =>
    [
      visible(`${id}  ${state}  ${target}  ${project ?? 'profile'}  ${time}  by ${source.by}`),
      `  ${visibleLines(content).replaceAll('\n', '\n  ')}`,
      ...(request === null
        ? []
        : [
            `  From conversation ${source.conversationId}, message ${source.messageId}: ${visible(clipMiddle(request, 300))}`,
          ]),
      '',
    ].join('\n');
  return { items, text: items.map(describe).join('\n') };
}

async function save(memory: StoredMemory, entry: NewMemory, old?: MemoryEntry): Promise<Listing> {
  const find = async () => (await memory.recall(entry.project ?? '')).find((other) => isSameEntry(other, entry));
  const twin = await find();
  if (!twin) await memory.apply([old ? { action: 'replace', id: old.id, entry } : { action: 'add', entry }]);
  else if (old && old.id !== twin.id) await memory.apply([{ action: 'remove', id: old.id }]);
  const saved = await find();
  return { items: [saved], text: `${twin ? 'Already remembered' : 'Remembered'} as ${saved?.id}.\n` };
}

function add(
  { store, redact, settings }: Runtime,
  words: string[],
  { user, scope = user ? 'profile' : 'project' }: Flags,
): Promise<Listing> {
  const project = scope === 'project' ? settings.workspace : null;
  const content = checkedContent(words.join(' '), redact);
  return save(new StoredMemory(store), { target: user ? 'user' : 'memory', project, content, source: BY_HAND });
}

function edit({ store, redact, settings }: Runtime, [id = '', ...words]: string[], { scope }: Flags): Promise<Listing> {
  const memory = new StoredMemory(store);
  const old = memory.get(id);
  const project = scope === undefined ? old.project : scope === 'project' ? settings.workspace : null;
  const content = checkedContent(words.length > 0 || !scope ? words.join(' ') : old.content, redact);
  return save(memory, { target: old.target, project, content, source: BY_HAND }, old);
}

const scopeOption = (): Option =>
  new Option('--scope <scope>', 'this project alone, or every project').choices(['project', 'profile']);

const define: DefineCommand = (command) => {
  listByDefault(command)
    .description('list what the agent remembers here')
    .option('--all', 'include other projects, and replaced or removed entries')
    .action(withRuntime(list));
  command
    .command('show <id>')
    .description('show an entry, its history and the message that it came from')
    .action(withRuntime(show));
  command
    .command('add <text...>')
    .description('remember something')
    .option('--user', 'save it as a fact about you, which every project sees by default')
    .addOption(scopeOption())
    .action(withRuntime(add));
  command
    .command('edit <id> [text...]')
    .description('replace an entry; the old one stays as history')
    .addOption(scopeOption())
    .action(withRuntime(edit));
  command
    .command('forget [ids...]')
    .description("erase entries and their history from the store's files")
    .option('--with-conversations', 'also erase the conversations that they came from or are quoted in')
    .option('--conversation <ids...>', 'erase these conversations')
    .action(withRuntime(forget));
};

export default define;
