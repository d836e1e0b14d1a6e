import { openConversations } from '../../../agent/conversations/conversations.ts';
import { conversationsHolding, erase } from '../../../agent/memory/forget.ts';
import { StoredMemory } from '../../../agent/memory/stored.ts';
import { openArchive, openSkills } from '../../../agent/personal.ts';
import { openScheduling } from '../../../agent/schedules/open.ts';
import { visible } from '../../../base/text/format.ts';
import type { Runtime } from '../../../runtime/index.ts';
import { eraseQueued } from '../../gateway/tables.ts';
import type { Listing } from '../with-runtime.ts';

type Flags = { conversation?: string[]; withConversations?: boolean };

type Forgotten = {
  erased: { entries: string[]; conversations: string[]; skillVersions: string[] };
  /** What still holds the text, and is the user's to change. */
  remaining: { conversations: string[]; schedules: string[]; files: string[] };
};

function eraseEverywhere(runtime: Runtime, ids: string[], flags: Flags): Forgotten {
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

export function forget(runtime: Runtime, ids: string[], flags: Flags): Listing {
  const forgotten = eraseEverywhere(runtime, ids, flags);
  return { items: [forgotten], text: describe(forgotten) };
}
