import type { Terminal } from '@xterm/headless';
import type { Size } from './pty.ts';

/** The sequences that go back over what was drawn: up, to a position, or to a row. */
const REDRAWS = ['A', 'F', 'H', 'f', 'd'];

/** The far side of a process's terminal. It answers a program's questions, such as where the cursor is. */
export class VirtualTerminal {
  readonly #terminal: Terminal;
  #redrawn = false;

  private constructor(terminal: Terminal) {
    this.#terminal = terminal;
    for (const final of REDRAWS) {
      terminal.parser.registerCsiHandler({ final }, () => {
        this.#redrawn = true;
        return false;
      });
    }
  }

  static async open({ columns, rows }: Size, answer: (text: string) => void): Promise<VirtualTerminal> {
    const { Terminal } = (await import('@xterm/headless')).default;
    const terminal = new Terminal({ cols: columns, rows, scrollback: 0, allowProposedApi: true, logLevel: 'off' });
    terminal.onData(answer);
    return new VirtualTerminal(terminal);
  }

  draw(text: string): Promise<void> {
    return new Promise((resolve) => this.#terminal.write(text, resolve));
  }

  /** What a person would see. Undefined for a program that only prints line after line, whose log says it all. */
  get text(): string | undefined {
    if (!this.#redrawn) return undefined;
    const { buffer, rows } = this.#terminal;
    const row = (_: unknown, index: number): string =>
      buffer.active
        .getLine(buffer.active.baseY + index)
        ?.translateToString(true)
        .trimEnd() ?? '';
    return Array.from({ length: rows }, row).join('\n').trimEnd();
  }
}
