/** A process's stdin: what has been written to it and not yet sent. */
export class Inbox implements AsyncIterable<Uint8Array> {
  /** Settles when the command has been sent to the target, which is when its input is first asked for. */
  readonly opened: Promise<void>;
  readonly #pieces: Buffer[] = [];
  #onOpen: () => void = () => {};
  #wake: () => void = () => {};
  #ended = false;

  constructor() {
    this.opened = new Promise((resolve) => {
      this.#onOpen = resolve;
    });
  }

  get waitingBytes(): number {
    return this.#pieces.reduce((sum, piece) => sum + piece.length, 0);
  }

  push(text: string): void {
    if (text) this.#pieces.push(Buffer.from(text));
    this.#wake();
  }

  end(): void {
    this.#ended = true;
    this.#wake();
  }

  async *[Symbol.asyncIterator](): AsyncGenerator<Uint8Array> {
    this.#onOpen();
    while (this.#pieces.length || !this.#ended) {
      if (this.#pieces.length) yield Buffer.concat(this.#pieces.splice(0));
      else
        await new Promise<void>((resolve) => {
          this.#wake = resolve;
        });
    }
  }
}
