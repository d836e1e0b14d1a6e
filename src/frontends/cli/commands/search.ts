import type { SearchHit } from '../../../agent/memory/archive.ts';
import { openArchive } from '../../../agent/personal.ts';
import { visible } from '../../../base/text/format.ts';
import type { Runtime } from '../../../runtime/index.ts';
import { paint } from '../../shared/format/paint.ts';
import type { DefineCommand } from '../command.ts';
import { parseCount } from '../flags.ts';
import { notice } from '../output.ts';
import { type Listing, withRuntime } from '../with-runtime.ts';

type Flags = { limit: number; here?: boolean; oldest?: boolean };

function describe(hit: SearchHit, previous: SearchHit | undefined): string {
  const { conversationId, title, workspace, role, time, lines } = hit;
  const heading = `${previous ? '\n' : ''}${paint('bold', visible(`${conversationId}  ${workspace}  ${title}`))}\n`;
  const label = paint('dim', `${time.slice(0, 10)} ${role.padEnd(9)}`);
  const body = (lines.length > 0 ? lines : ['(the match spans lines)']).map((line) => `  ${label} ${visible(line)}\n`);
  return (previous?.conversationId === conversationId ? '' : heading) + body.join('');
}

function search(runtime: Runtime, words: string[], { limit, here, oldest }: Flags): Listing {
  const workspace = here ? runtime.settings.workspace : undefined;
  const found = openArchive(runtime).search({
    query: words.join(' '),
    limit: limit + 1,
    oldestFirst: oldest,
    workspace,
  });
  const items = found.slice(0, limit);
  if (found.length === 0) notice('No message has all of those words.');
  if (found.length > limit) notice(`More messages match than these ${limit}. Add a word, or raise --limit.`);
  return { items, text: items.map((hit, index) => describe(hit, items[index - 1])).join('') };
}

const define: DefineCommand = (command) =>
  command
    .argument('<query...>', 'words that must all appear in one message; put -- before one that starts with a dash')
    .option('--limit <n>', 'show at most this many messages', parseCount, 20)
    .option('--here', "only this workspace's conversations")
    .option('--oldest', 'show the oldest first (default: the newest)')
    .action(withRuntime(search));

export default define;
