const isContinuation = (byte: number | undefined): boolean => byte !== undefined && (byte & 0xc0) === 0x80;

/** Keeps the first and last bytes of a stream, and counts the rest. */
export class OutputCapture {
  readonly #half: number;
  readonly #head: Buffer[] = [];
  readonly #tail: Buffer[] = [];
  #tailSize = 0;
  #total = 0;

  constructor(limit: number) {
    this.#half = limit / 2;
  }

  get truncated(): boolean {
    return this.#total > 2 * this.#half;
  }

  add(bytes: Buffer): void {
    const room = Math.max(0, this.#half - this.#total);
    this.#total += bytes.length;
    if (room) this.#head.push(bytes.subarray(0, room));
    if (bytes.length <= room) return;
    this.#tail.push(bytes.subarray(room));
    this.#tailSize += bytes.length - room;
    if (this.#tailSize < 2 * this.#half) return;
    let dropped = 0;
    for (const piece of this.#tail) {
      if (this.#tailSize - piece.length < this.#half) break;
      this.#tailSize -= piece.length;
      dropped += 1;
    }
    this.#tail.splice(0, dropped);
  }

  /** Cut between characters, with a line that says how much is missing. */
  toString(): string {
    if (!this.truncated) return Buffer.concat([...this.#head, ...this.#tail]).toString();
    const head = Buffer.concat(this.#head);
    const tail = Buffer.concat(this.#tail).subarray(-this.#half);
    let end = head.length - 1;
    while (end > head.length - 4 && isContinuation(head[end])) end -= 1;
    let start = 0;
    while (start < 3 && isContinuation(tail[start])) start += 1;
    const missing = this.#total - end - (tail.length - start);
    return `${head.toString('utf8', 0, end)}\n[… ${missing} bytes left out …]\n${tail.toString('utf8', start)}`;
  }
}
