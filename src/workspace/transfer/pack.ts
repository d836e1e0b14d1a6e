import { readlinkSync } from 'node:fs';
import { setImmediate } from 'node:timers/promises';
import tar from 'tar-stream';
import { CordonError } from '../../base/errors.ts';
import { kindOf, look, newDigest, piecesOf, versionOfLink } from '../host-files.ts';
import type { FileVersion } from '../types.ts';

/** `path` is relative to where the archive is unpacked, and `source` is absolute. */
export type Member = { path: string; source: string };

export type PackOptions = {
  /** Hears what was really packed, which may be newer than what was listed. */
  onVersion?: ((path: string, version: FileVersion) => void) | undefined;
  onBytes?: ((count: number) => void) | undefined;
};

/** An archive holds `files/…` and then `complete`, by which the target knows that it was not cut short. */
export const MEMBER_PREFIX = 'files/';

/** Each piece costs the target two processes and a round trip. */
const BATCH_BYTES = 8 * 1024 * 1024;

/** Yields the archive. A member that has vanished, or is a device, FIFO or socket, is left out. */
async function* piecesOfArchive(
  members: Iterable<Member>,
  { onVersion, onBytes }: PackOptions,
): AsyncGenerator<Buffer> {
  // Each header is made by a packer of its own, so that content goes by without passing through a stream.
  const headerOf = (header: tar.Headers): Buffer => {
    const packer = tar.pack();
    packer.entry(header);
    return packer.read();
  };
  for (const { path, source } of members) {
    const stats = look(source);
    const kind = stats && kindOf(stats);
    if (!kind) continue;
    const common = { name: `${MEMBER_PREFIX}${path}`, mode: (stats.mode & 0o777) | 0o600, mtime: stats.mtime };
    if (kind === 'folder') yield headerOf({ ...common, type: 'directory', mode: common.mode | 0o700 });
    else if (kind === 'link') {
      const linkname = readlinkSync(source);
      yield headerOf({ ...common, type: 'symlink', linkname, ...(/[^ -~]/.test(linkname) && { pax: {} }) });
      onVersion?.(path, versionOfLink(linkname));
    } else {
      const { size } = stats;
      const digest = onVersion && newDigest();
      let read = 0;
      yield headerOf({ ...common, type: 'file', size, ...(size >= 2 ** 33 && { pax: { size: String(size) } }) });
      for (const piece of piecesOf(source, size)) {
        digest?.update(piece);
        read += piece.length;
        onBytes?.(piece.length);
        yield piece;
      }
      if (read < size) throw new CordonError('CONFLICT', `${source} changed while it was being copied. Try again.`);
      yield Buffer.alloc(-size & 511);
      onVersion?.(path, `${kind}:${digest?.digest('hex')}`);
    }
  }
  yield headerOf({ name: 'complete', type: 'file', size: 0 });
  yield Buffer.alloc(1024);
}

export async function* pack(members: Iterable<Member>, options: PackOptions = {}): AsyncGenerator<Buffer> {
  let batch: Buffer[] = [];
  let size = 0;
  for await (const piece of piecesOfArchive(members, options)) {
    batch.push(piece);
    size += piece.length;
    if (size < BATCH_BYTES) continue;
    yield Buffer.concat(batch);
    [batch, size] = [[], 0];
    // Reading is synchronous, and heartbeats must get their turn.
    await setImmediate();
  }
  yield Buffer.concat(batch);
}
