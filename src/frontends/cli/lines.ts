import { TextDecoder } from 'node:util';
import { encodingOf } from '../../base/text/encoding.ts';

/** Each line as it arrives, or undefined for one over the limit, which is dropped and never held. */
export async function* linesOf(input: AsyncIterable<Buffer>, maxLength: number): AsyncGenerator<string | undefined> {
  let decoder: TextDecoder | undefined;
  let line: string | undefined = '';
  let afterReturn = false;
  for await (const bytes of input) {
    decoder ??= new TextDecoder(encodingOf(bytes).name);
    const text = decoder.decode(bytes, { stream: true });
    const pieces = text.slice(afterReturn && text[0] === '\n' ? 1 : 0).split(/\r\n?|\n/);
    afterReturn = text.endsWith('\r');
    for (const [index, piece] of pieces.entries()) {
      if (index > 0) {
        yield line;
        line = '';
      }
      line = line === undefined || line.length + piece.length > maxLength ? undefined : line + piece;
    }
  }
  if (line !== '') yield line;
}
