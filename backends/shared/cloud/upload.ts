import { CordonError } from '../../../src/base/errors.ts';
import { quote } from '../../../src/base/text/quote.ts';
import type { CloudMachine } from './provider.ts';

const PIECE_BYTES = 16 * 1024 * 1024;

type Destination = Pick<CloudMachine, 'run'> & { put(path: string, bytes: Buffer): Promise<void> };

async function* piecesOf(content: AsyncIterable<Uint8Array>): AsyncGenerator<Buffer> {
  let held: Uint8Array[] = [];
  let size = 0;
  for await (const bytes of content) {
    if (size >= PIECE_BYTES) {
      yield Buffer.concat(held);
      [held, size] = [[], 0];
    }
    held.push(bytes);
    size += bytes.length;
  }
  yield Buffer.concat(held);
}

/** A stream cannot be sent twice, but a piece of one can, and only a piece is ever in memory. */
export async function uploadInPieces(to: Destination, path: string, content: AsyncIterable<Uint8Array>): Promise<void> {
  const pieces: string[] = [];
  let size = 0;
  const file = quote(path);
  try {
    for await (const piece of piecesOf(content)) {
      const name = pieces.length === 0 ? path : `${path}.${pieces.length}`;
      pieces.push(quote(name));
      await to.put(name, piece);
      size += piece.length;
    }
  } catch (error) {
    if (pieces.length > 1) await to.run(`rm -f ${pieces.join(' ')}`).catch(() => {});
    throw error;
  }
  if (pieces.length === 1) return;
  // Each piece goes once it is added, so a second run adds nothing.
  const join = `for piece in ${pieces.slice(1).join(' ')}; do cat "$piece" >>${file}; rm -f "$piece"; done 2>/dev/null`;
  const arrived = Number(await to.run(`${join}; wc -c <${file}`));
  if (arrived !== size)
    throw new CordonError('IO', `Only ${arrived} of ${size} bytes reached the sandbox. Its disk may be full.`);
}
