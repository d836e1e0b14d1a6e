import { Option } from 'commander';
import { checkedContent, fitting, isSameEntry, scopeOf } from '../../../agent/memory/entries.ts';
import { limitsOf } from '../../../agent/memory/prompt.ts';
import { StoredMemory } from '../../../agent/memory/stored.ts';
import type { MemoryEntry, NewMemory } from '../../../agent/memory/types.ts';
import { openArchive } from '../../../agent/personal.ts';
import { clip } from '../../../base/text/clip.ts';
import { table, visible, visibleLines } from '../../../base/text/format.ts';
import type { Runtime } from '../../../runtime/index.ts';
import type { DefineCommand } from '../command.ts';
import { forget } from '../memory/forget.ts';
import { notice } from '../output.ts';
import { type Listing, listByDefault, withRuntime } from '../with-runtime.ts';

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
            `  From conversation ${source.conversationId}, message ${source.messageId}: ${visible(clip(request, 300))}`,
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
