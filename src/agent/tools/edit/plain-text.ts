import { decode } from '../../../base/text/encoding.ts';
import { isBinary } from './text-file.ts';

/** For text that is only read. Undefined for a file that is not text. */
export function plainText(bytes: Buffer): string | undefined {
  return isBinary(bytes) ? undefined : decode(bytes).replace(/\r\n?/g, '\n');
}
