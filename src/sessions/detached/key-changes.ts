// Notices what became of the key stores while a detached command ran with nobody connected. The first listing is kept
// in the store with the command. Whoever sees a later one compares the two, and says and records what nobody has yet.
import { messageOf } from '../../base/errors.ts';
import { sha256 } from '../../base/sha256.ts';
import type { KeyChange } from '../../sandbox/observe/key-stores.ts';
import type { InternalSandbox } from '../../sandbox/sandbox.ts';
import type { DetachedCommand, DetachedCommands } from './records.ts';

const keyOf = ({ path, why, version }: KeyChange): string => sha256(Buffer.from(`${path} ${why} ${version}`));

/** From now on, every listing that `sandbox` gets counts towards this command. */
export function followKeyStores(
  { keyStores }: InternalSandbox,
  { id, command, auditId }: Pick<DetachedCommand, 'id' | 'command' | 'auditId'>,
  jobs: DetachedCommands,
  onNotice: ((text: string) => void) | undefined,
): void {
  keyStores?.follow((now) => {
    try {
      const changes = keyStores.changesSince(jobs.keyBaseline(id, now), `after the detached command ${id} started`);
      if (!changes.length) return;
      const claimed = jobs.claim(id, changes.map(keyOf));
      const warnings = changes.filter((change) => claimed.has(keyOf(change))).map(({ path, why }) => ({ path, why }));
      for (const { path, why } of warnings) onNotice?.(`Warning: ${path}: ${why}`);
      try {
        if (warnings.length) keyStores.record(warnings, { command, auditId, secrets: [] });
      } catch (error) {
        jobs.release(id, claimed);
        throw error;
      }
    } catch (error) {
      onNotice?.(`A change to a key store may not be on record. ${messageOf(error)}`);
    }
  });
}
