import { type AutocompleteItem, type AutocompleteProvider, Editor } from '@earendil-works/pi-tui';
import type { LiveConversation } from '../../../agent/conversations/live.ts';
import { visible, visibleLines } from '../../../base/text/format.ts';
import type { SlashCommand } from '../../shared/slash/types.ts';
import type { ChatScreen } from './screen.ts';
import { EDITOR_THEME } from './style.ts';

/** The library turns a tab into spaces, which would spoil a pasted Makefile. This stands in until it is sent. */
const TAB_SIGN = '␉';

const editable = (text: string): string => visibleLines(text).replaceAll('\t', TAB_SIGN);

export class MessageEditor extends Editor {
  constructor(screen: ChatScreen, onMessage: (text: string) => void) {
    super(screen, EDITOR_THEME, { paddingX: 1, autocompleteMaxVisible: 12 });
    this.onSubmit = (text) => {
      if (!text) return;
      const message = text.replaceAll(TAB_SIGN, '\t');
      this.addToHistory(message);
      onMessage(message);
    };
  }

  override handleInput(keys: string): void {
    // A terminal can take the C1 controls for escapes, and the library lets them through.
    super.handleInput(
      keys.startsWith('\x1b[200~') ? keys.replaceAll('\t', TAB_SIGN).replace(/[\x7f-\x9f]/g, '') : keys,
    );
  }

  override addToHistory(text: string): void {
    super.addToHistory(editable(text));
  }

  /** Puts messages that were not sent back, before what is being typed. */
  giveBack(messages: readonly string[]): void {
    if (messages.length > 0) this.setText([...messages.map(editable), this.getExpandedText()].join('\n').trimEnd());
  }
}

/** Completes a command's name, and its first argument once that is begun: a bare Enter must never pick one. */
export function slashCompletion(
  commands: readonly SlashCommand[],
  conversation: LiveConversation,
): AutocompleteProvider {
  async function itemsFor(name: string, argument: string | undefined): Promise<AutocompleteItem[]> {
    if (argument === undefined) {
      return commands.map((each) => ({ value: `/${each.name}`, label: `/${each.name}`, description: each.summary }));
    }
    const values = (await commands.find((each) => `/${each.name}` === name)?.suggest?.(conversation)) ?? [];
    return values.map((value) => ({ value, label: visible(value) }));
  }

  return {
    async getSuggestions(lines, _row, column, { force }) {
      const [typed, name = '', argument] = /^(\/[\w-]*)(?: (\S*))?$/.exec(lines.join('\n')) ?? [];
      if (typed?.length !== column || (argument === '' && !force)) return null;
      const prefix = argument ?? name;
      const items = (await itemsFor(name, argument).catch(() => [])).filter(({ value }) => value.startsWith(prefix));
      const isComplete = items.some(({ value }) => value === prefix);
      return isComplete ? null : { items, prefix };
    },
    applyCompletion(lines, cursorLine, cursorCol, { value }) {
      const [line = ''] = lines;
      const start = line.lastIndexOf(' ') + 1;
      // Keys that arrive together can outrun the list.
      const isStale =
        lines.length > 1 || !value.startsWith(line.slice(start)) || value.startsWith('/') !== (start === 0);
      if (isStale) return { lines, cursorLine, cursorCol };
      const completed = `${line.slice(0, start)}${value} `;
      return { lines: [completed], cursorLine: 0, cursorCol: completed.length };
    },
  };
}
