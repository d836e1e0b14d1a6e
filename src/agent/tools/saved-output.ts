import { randomBytes } from 'node:crypto';
import { CordonError } from '../../base/errors.ts';
import type { Sandbox } from '../../sandbox/types.ts';
import type { ToolContext } from './types.ts';

const MAX_FILES = 16;

export type SavedOutput = {
  /** Gives the path on the target, or undefined when it cannot be written there. */
  save(text: string, call: ToolContext['call']): Promise<string | undefined>;
  removeAll(): Promise<void>;
};

/** Keeps the latest long outputs in the target's temp folder, readable by their owner alone. */
export function savedOutput(sandbox: Sandbox): SavedOutput {
  const paths: string[] = [];
  const remove = (path: string): Promise<void> => sandbox.removeFile(path, { tool: 'terminal' }).catch(tolerate);

  return {
    async save(text, call) {
      const path = `${sandbox.info.temp}/cordon-output-${randomBytes(8).toString('hex')}.txt`;
      try {
        await sandbox.writeFile(path, text, { ...call, mode: 0o600 });
      } catch (error) {
        tolerate(error);
        return undefined;
      }
      paths.push(path);
      for (const old of paths.splice(0, paths.length - MAX_FILES)) await remove(old);
      return path;
    },
    async removeAll() {
      for (const path of paths.splice(0)) await remove(path);
    },
  };
}

/** A full disk or a closed sandbox must not cost the model the result of a command that has run. */
function tolerate(error: unknown): void {
  if (!(error instanceof CordonError)) throw error;
}
