import { isUtf8 } from 'node:buffer';
import { CordonError } from '../../../base/errors.ts';
import { decode, type Encoding, encode, encodingOf } from '../../../base/text/encoding.ts';
import { MAX_FILE_BYTES } from '../../../sandbox/files.ts';
import { badCall } from '../arguments.ts';
import { unitAt, widthAt } from './encoding.ts';
import { align, LineIndex } from './lines.ts';

/** Puts `text` in place of `start` up to `end`, which are offsets in the view. */
export type Splice = { start: number; end: number; text: string };
/** Puts `lines` in place of `count` lines from `start`, counted from 0. */
export type LineSplice = { start: number; count: number; lines: string[] };

const [LF, CR] = [0x0a, 0x0d];
const UNREADABLE = '\ufffd';
const NOT_ASCII = /\P{ASCII}/gu;

export function isBinary(bytes: Buffer): boolean {
  const encoding = encodingOf(bytes);
  if (bytes.length % encoding.unit !== 0) return true;
  for (let offset = 0; offset < Math.min(bytes.length, 8000); offset += encoding.unit) {
    if (unitAt(bytes, offset, encoding) === 0) return true;
  }
  return false;
}

/** A model's text in the form of a view: LF line ends, and no half of a character. */
export function viewOf(text: string): string {
  return text.replaceAll('\r\n', '\n').replace(/\p{Surrogate}/gu, UNREADABLE);
}

export function linesOf(view: string): string[] {
  return view === '' ? [] : view.replace(/\n$/, '').split('\n');
}

/**
 * A file that is edited through its view, the text as a model sees it: no byte order mark, LF line ends, and U+FFFD
 * for bytes that stand for no character.
 *
 * The view is never encoded back. An edit walks it beside the bytes to find where each splice lies, copies the bytes
 * in between, and encodes only the new text. So nothing that the view hides can be lost, and a large file is held
 * three times: as it was, as its view, and as it will be.
 */
export class TextFile {
  readonly view: string;
  readonly #bytes: Buffer;
  readonly #encoding: Encoding;
  #lines: LineIndex | undefined;

  constructor(bytes: Buffer) {
    this.#bytes = bytes;
    this.#encoding = encodingOf(bytes);
    this.view = decode(withLineFeeds(bytes, this.#encoding));
  }

  get lines(): LineIndex {
    this.#lines ??= new LineIndex(this.view);
    return this.#lines;
  }

  /** The splices are in order and do not overlap. */
  splice(splices: Iterable<Splice>): Buffer {
    const edit = new Edit(this.#bytes, this.view, this.#encoding);
    for (const splice of splices) edit.apply(splice);
    return edit.finish();
  }

  spliceLines(splices: readonly LineSplice[]): Buffer {
    const { view, lines: old } = this;
    const inView = splices.map(({ start, count, lines }) => ({
      start: old.startOf(start),
      end: old.startOf(start + count),
      text: lines.map((line) => `${line}\n`).join(''),
    }));
    if (inView.every(({ end }) => end <= view.length)) return this.splice(inView);
    // A last line with no line end is given one, is edited as any other, and then loses it again.
    const [bytes, encoding] = [this.#bytes, this.#encoding];
    const lastEnd = lineEndNear(bytes, bytes.length, encoding).end;
    const padding = encode(view.endsWith('\r') ? '\r\n' : lastEnd, encoding);
    const edit = new Edit(Buffer.concat([bytes, padding]), `${view}\n`, encoding);
    for (const splice of inView) edit.apply(splice);
    const edited = edit.finish();
    let end = edited.length;
    for (const code of [LF, CR]) if (unitAt(edited, end - encoding.unit, encoding) === code) end -= encoding.unit;
    return edited.subarray(0, end);
  }

  /** Content that has CRLF of its own says which line ends it wants. */
  rewrite(content: string): Buffer {
    const text = content.replace(/^\ufeff/, '');
    if (!text.includes('\r\n') || text.includes(UNREADABLE))
      return this.splice([{ start: 0, end: this.view.length, text }]);
    return Buffer.concat([this.#encoding.mark, encode(text.replace(/\p{Surrogate}/gu, UNREADABLE), this.#encoding)]);
  }
}

/** Turns CRLF into LF. Done on the text, that would take several times the memory. */
function withLineFeeds(bytes: Buffer, encoding: Encoding): Buffer {
  if (!bytes.includes(CR)) return bytes;
  const { unit } = encoding;
  const result = Buffer.alloc(bytes.length);
  let length = 0;
  for (let at = 0; at < bytes.length; at += unit) {
    if (unitAt(bytes, at, encoding) === CR && unitAt(bytes, at + unit, encoding) === LF) continue;
    for (let byte = at; byte < at + unit; byte++) result[length++] = bytes[byte] ?? 0;
  }
  return result.subarray(0, length);
}

/** The line end of the line at a byte offset. A last line with none is given that of the line before it. */
function lineEndNear(bytes: Buffer, offset: number, encoding: Encoding): { endsAt: number; end: string } {
  const search = (from: number, step: number): number => {
    let at = from;
    while (at >= 0 && at < bytes.length && unitAt(bytes, at, encoding) !== LF) at += step;
    return at;
  };
  const endsAt = search(offset, encoding.unit);
  const feed = endsAt < bytes.length ? endsAt : search(offset - encoding.unit, -encoding.unit);
  return { endsAt, end: unitAt(bytes, feed - encoding.unit, encoding) === CR ? '\r\n' : '\n' };
}

/** One pass over a file, from its start to its end, that writes the edited bytes. */
class Edit {
  readonly #bytes: Buffer;
  readonly #view: string;
  readonly #encoding: Encoding;
  #viewAt = 0;
  #byteAt: number;
  #output: Buffer;
  #written = 0;
  /** Looked for once for each line, since a minified file is one line with thousands of matches. */
  #line = { endsAt: -1, end: '' };
  /** The first character beyond ASCII that the edit brings in. */
  #brought: string | undefined;

  constructor(bytes: Buffer, view: string, encoding: Encoding) {
    this.#bytes = bytes;
    this.#view = view;
    this.#encoding = encoding;
    this.#byteAt = encoding.mark.length;
    this.#output = Buffer.alloc(bytes.length + 64 * 1024);
    this.#write(encoding.mark);
  }

  /** Gives the new text what the view hid of the text that it replaces: line ends, and unreadable bytes. */
  apply({ start, end, text }: Splice): void {
    this.#write(this.#take(start - this.#viewAt));
    if (this.#byteAt > this.#line.endsAt) this.#line = lineEndNear(this.#bytes, this.#byteAt, this.#encoding);
    const [old, fresh] = [this.#view.slice(start, end), viewOf(text)];
    if (!old.includes('\n')) {
      this.#replace(old, fresh.replaceAll('\n', this.#line.end));
      return;
    }
    const oldLines = old.split(/(?<=\n)/);
    const ends = this.#endsOf(oldLines);
    for (const { same, oldStart, oldCount, lines } of align(oldLines, fresh.split(/(?<=\n)/))) {
      const replaced = oldLines.slice(oldStart, oldStart + oldCount).join('');
      const ended = (line: string, index: number): string => {
        const counterpart = oldStart + Math.min(index, oldCount - 1);
        return line.replace(/\n$/, ends[counterpart] ?? ends[counterpart - 1] ?? this.#line.end);
      };
      if (same) this.#write(this.#take(replaced.length));
      else this.#replace(replaced, lines.map(ended).join(''));
    }
  }

  finish(): Buffer {
    this.#write(this.#bytes.subarray(this.#byteAt));
    const edited = this.#output.subarray(0, this.#written);
    // Without a mark, nothing says which encoding such a file is in, and only ASCII is the same in nearly all.
    if (this.#brought === undefined || this.#encoding.mark.length > 0 || isUtf8(edited)) return edited;
    throw badCall(
      `Nothing was changed: the file is not UTF-8, and writing ${JSON.stringify(this.#brought)} would leave it in two ` +
        'encodings. Add only ASCII text, or convert the file first, such as with iconv -f WINDOWS-1252 -t UTF-8.',
    );
  }

  /** Moves past so many characters of the view, and gives their bytes. */
  #take(count: number): Buffer {
    const [bytes, view, encoding] = [this.#bytes, this.#view, this.#encoding];
    const [from, end] = [this.#byteAt, this.#viewAt + count];
    let offset = from;
    for (let index = this.#viewAt; index < end; index++) {
      const code = view.charCodeAt(index);
      if (code === LF && unitAt(bytes, offset, encoding) === CR) offset += encoding.unit;
      offset += widthAt(bytes, offset, code, encoding);
    }
    [this.#byteAt, this.#viewAt] = [offset, end];
    return bytes.subarray(from, offset);
  }

  /** The line ends of the lines that come next, without moving past them. */
  #endsOf(lines: readonly string[]): (string | undefined)[] {
    const place = [this.#byteAt, this.#viewAt] as const;
    const ends = lines.map((line) => {
      if (!line.endsWith('\n')) return undefined;
      this.#take(line.length - 1);
      return this.#take(1).length > this.#encoding.unit ? '\r\n' : '\n';
    });
    [this.#byteAt, this.#viewAt] = place;
    return ends;
  }

  /** Each U+FFFD in `text` gets the bytes of its counterpart in `old`, which comes next. */
  #replace(old: string, text: string): void {
    const [first = '', ...others] = old.split(UNREADABLE);
    this.#take(first.length);
    const hidden = others.map((after) => {
      const bytes = this.#take(1);
      this.#take(after.length);
      return bytes;
    });
    if (this.#brought === undefined && text.search(NOT_ASCII) !== -1) {
      const had = new Set(old.match(NOT_ASCII));
      this.#brought = text.match(NOT_ASCII)?.find((character) => !had.has(character));
    }
    const isItself = (bytes: Buffer): boolean => bytes.equals(encode(UNREADABLE, this.#encoding));
    const pieces = hidden.every(isItself) ? [text] : text.split(UNREADABLE);
    if (pieces.length > 1 && pieces.length !== hidden.length + 1) {
      throw badCall(
        'Nothing was changed: the file has bytes that are not UTF-8, shown as \ufffd, and this edit would lose some. ' +
          'Edit only the text between them, or convert the file first with iconv.',
      );
    }
    for (const [index, piece] of pieces.entries()) {
      const before = hidden[index - 1];
      if (before) this.#write(before);
      this.#write(encode(piece, this.#encoding));
    }
  }

  #write(bytes: Buffer): void {
    const needed = this.#written + bytes.length;
    if (needed > MAX_FILE_BYTES) {
      const limit = `${MAX_FILE_BYTES / 2 ** 20} MiB`;
      throw new CordonError(
        'TOO_LARGE',
        `Nothing was changed: the file would be over the limit of ${limit}. Use a command.`,
      );
    }
    if (needed > this.#output.length) this.#output = Buffer.concat([this.#output], Math.ceil(needed * 1.25));
    this.#written += bytes.copy(this.#output, this.#written);
  }
}
