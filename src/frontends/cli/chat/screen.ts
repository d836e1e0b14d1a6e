import {
  CURSOR_MARKER,
  ProcessTerminal,
  setCapabilities,
  TUI,
  truncateToWidth,
  visibleWidth,
} from '@earendil-works/pi-tui';
import type { LiveConversation } from '../../../agent/conversations/live.ts';
import { visible } from '../../../base/text/format.ts';
import { accent, dim } from './style.ts';

const FRAME_MS = 25;
const ATOMIC = { begin: '\x1b[?2026h', end: '\x1b[?2026l' };

/**
 * Finished lines are printed once and left to the terminal; only the live part below them is drawn again. The library's
 * own drawing goes over the whole conversation for each frame, and erases the user's scrollback on a resize.
 */
export class ChatScreen extends TUI {
  /** The live part. If it is taller than the terminal, its end is shown. */
  live: (width: number, height: number) => string[] = () => [];
  #finished = '';
  #drawn = '';
  /** Of the live lines above the cursor, and of what is left of it on its own line. */
  #widths: number[] = [];
  #frame: NodeJS.Timeout | undefined;
  #isOn = false;

  constructor() {
    super(new ProcessTerminal());
    // A hyperlink would hide where it leads.
    setCapabilities({ images: null, trueColor: false, hyperlinks: false });
  }

  /** With the last column free, no terminal wraps a line by itself. */
  get width(): number {
    return Math.max(this.terminal.columns - 1, 8);
  }

  /** The lines must be safe for a terminal. They may be of any width. */
  print(lines: readonly string[]): void {
    this.#finished += lines.map((line) => `${line}\r\n`).join('');
    if (this.#isOn) this.requestRender();
    else this.terminal.write(this.#takeFinished());
  }

  override start(): void {
    this.#isOn = true;
    process.once('exit', () => {
      this.stop();
      // The library switches a keyboard mode on by a timer, which may have fired since.
      this.terminal.stop();
    });
    super.start();
  }

  override stop(): void {
    if (!this.#isOn) return;
    this.#isOn = false;
    clearTimeout(this.#frame);
    this.terminal.write(this.#eraseLive() + this.#takeFinished());
    super.stop();
  }

  override requestRender(): void {
    if (this.#isOn) this.#frame ??= setTimeout(() => this.#draw(), FRAME_MS);
  }

  #takeFinished(): string {
    const finished = this.#finished;
    this.#finished = '';
    return finished;
  }

  /** A terminal that was made narrower has wrapped the lines that were drawn. */
  #eraseLive(): string {
    const { columns } = this.terminal;
    const rows = this.#widths.reduce((sum, width) => sum + Math.max(1, Math.ceil(width / columns)), 0);
    // Some terminals take an erase from the top left corner as a reason to copy the screen to the scrollback.
    return `\r${rows > 1 ? `\x1b[${rows - 1}A` : ''}\x1b[2K\x1b[C\x1b[J\r`;
  }

  #draw(): void {
    this.#frame = undefined;
    const { columns, rows } = this.terminal;
    const marked = this.live(this.width, rows).slice(-rows);
    const lines = marked.map((line) => truncateToWidth(line.replace(CURSOR_MARKER, '').trimEnd(), columns - 1, '…'));
    const found = marked.findIndex((line) => line.includes(CURSOR_MARKER));
    const row = found < 0 ? lines.length - 1 : found;
    const column = found < 0 ? 0 : visibleWidth(marked[row]?.split(CURSOR_MARKER)[0] ?? '');
    // The cursor stays hidden, but an input method opens its window there.
    const up = row < lines.length - 1 ? `\x1b[${lines.length - 1 - row}A` : '';
    const drawing = `${lines.join('\x1b[0m\r\n')}\x1b[0m${up}\x1b[${column + 1}G`;
    if (drawing === this.#drawn && !this.#finished) return;
    this.terminal.write(ATOMIC.begin + this.#eraseLive() + this.#takeFinished() + drawing + ATOMIC.end);
    this.#drawn = drawing;
    this.#widths = [...lines.slice(0, row).map(visibleWidth), column + 1];
  }
}

export const SPIN_MS = 120;
const SPINNER = '⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏';

export function activityLine(doing: string, startedAt: number): string {
  const elapsed = performance.now() - startedAt;
  const spinner = SPINNER[Math.floor(elapsed / SPIN_MS) % SPINNER.length] ?? '';
  return `${accent(spinner)} ${visible(doing)} ${dim(`${Math.floor(elapsed / 1000)} s · Ctrl-C stops`)}`;
}

/** `tokens` is the size of the last request and its reply. */
export function footer({ model, runtime: { settings } }: LiveConversation, tokens: number): string {
  const { backend, workspace, hostHome } = settings;
  const folder = `${workspace}/`.startsWith(`${hostHome}/`) ? `~${workspace.slice(hostHome.length)}` : workspace;
  const context = tokens > 0 ? [`${Math.ceil((100 * tokens) / model.contextLength)}% of context`] : [];
  return dim(` ${visible([backend.name, model.name, ...context, folder].join(' · '))}`);
}
