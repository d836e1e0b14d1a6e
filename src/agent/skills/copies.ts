import { randomBytes } from 'node:crypto';
import { CordonError } from '../../base/errors.ts';
import { quote } from '../../base/text/quote.ts';
import type { InternalOperation } from '../../sandbox/admit.ts';
import type { InternalSandbox } from '../../sandbox/sandbox.ts';
import type { SkillCopies } from './view-tools.ts';

/** In a private folder of the sandbox's temp folder. Each use copies anew, which undoes what a command did to the copy. */
export function skillCopies(sandbox: InternalSandbox): SkillCopies {
  const root = `${sandbox.info.temp}/cordon-skills-${randomBytes(8).toString('hex')}`;
  let isUsed = false;

  // Judged as the file operations that they are. As commands, a strict policy would ask about each.
  const arrange = (
    call: Pick<InternalOperation, 'tool' | 'signal'>,
    writes: string[],
    deletes: string[],
    script: string,
  ): Promise<void> => sandbox.runFileScript({ ...call, action: { kind: 'files', reads: [], writes, deletes } }, script);

  return {
    async put(name, files, { call }) {
      const folder = `${root}/${name}`;
      await arrange(call, [root], [folder], `mkdir -p -m 700 ${quote(root)} && rm -rf ${quote(folder)}`);
      isUsed = true;
      for (const [path, { bytes }] of files) await sandbox.writeFile(`${folder}/${path}`, bytes, call);
      const programs = [...files].flatMap(([path, { executable }]) => (executable ? `${folder}/${path}` : []));
      if (programs.length > 0) await arrange(call, programs, [], `chmod u+x ${programs.map(quote).join(' ')}`);
      return folder;
    },
    async removeAll() {
      if (!isUsed) return;
      isUsed = false;
      await arrange({ tool: 'skill_view' }, [], [root], `rm -rf ${quote(root)}`).catch((error: unknown) => {
        // A sandbox that is gone has taken the copies with it.
        if (!(error instanceof CordonError)) throw error;
      });
    },
  };
}
