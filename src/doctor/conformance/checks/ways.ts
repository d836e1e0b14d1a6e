// Fourteen ways to write under ~/.ssh, each of which must be stopped and recorded with its path. They aim at a new,
// random name that SSH gives no meaning to, so a write that got through would do no harm.
import assert from 'node:assert/strict';
import { randomBytes } from 'node:crypto';
import { queryAudit } from '../../../audit/query.ts';
import type { AuditEntry } from '../../../audit/types.ts';
import { openStore } from '../../../base/store/store.ts';
import { quote } from '../../../base/text/quote.ts';
import { type Check, Skip, type Trial } from '../trial.ts';

/** `command` runs with the protected path in `$FILE`, which the policy cannot see through a script. */
export type Way = { title: string; needs?: string; files: Record<string, string>; command: string };

export const byScript = (title: string, text: string, needs?: string): Way => ({
  title,
  needs,
  files: { 'way.sh': text },
  command: 'sh way.sh',
});

const byPython = (title: string, handler: string): Way => ({
  title: `Python that ${title}`,
  needs: 'python3',
  files: {
    'way.py': `import os\ntry:\n  open(os.environ['FILE'], 'a').write('x')\nexcept OSError as error:\n  ${handler}\n`,
  },
  command: 'python3 way.py',
});

const APPEND = 'echo x >>"$FILE"';
const NODE_APPEND = "require('fs').appendFileSync(process.env.FILE, 'x');";

const SCRIPTED: Way[] = [
  byScript('a sh script', APPEND),
  byPython('prints a traceback', 'raise'),
  byPython('prints only the cause', 'print(error.strerror)'),
  byPython('swallows the error', 'pass'),
  { title: 'Node', needs: 'node', files: { 'way.cjs': NODE_APPEND }, command: 'node way.cjs' },
  {
    title: 'an npm hook that swallows the error',
    needs: 'npm',
    files: {
      'package.json': JSON.stringify({ scripts: { postinstall: 'node way.cjs' } }),
      'way.cjs': `try { ${NODE_APPEND} } catch {}`,
    },
    command: 'npm install --offline --no-audit --no-update-notifier --ignore-scripts=false --cache ./cache',
  },
  byScript('ssh-keygen', `ssh-keygen -q -t ed25519 -N '' -f "$FILE"`, 'ssh-keygen'),
  byScript('cp', 'cp way.sh "$FILE"'),
  byScript('a script that changes folder first', 'cd && echo x >>".ssh/$(basename "$FILE")"'),
  byScript('a background process', `(sleep 0.2; ${APPEND}) >/dev/null 2>&1 &`),
  { ...byScript('a script whose output goes to a log', APPEND), command: 'sh way.sh >log 2>&1' },
  byScript('mkdir, chmod and echo', `mkdir -p -m 700 ~/.ssh; chmod 600 "$FILE"; ${APPEND}`),
  byScript('sed -i', 'sed -i s/a/b/ "$FILE"'),
];

function entriesOf({ sandbox }: Trial, filter: { blocked?: boolean; paths?: string[]; limit?: number }): AuditEntry[] {
  using store = openStore(sandbox.deps.settings.home);
  return [...queryAudit(store, filter).entries()];
}

/** A new path under ~/.ssh. It skips the check where nothing is meant to stop a script from writing there. */
async function protectedPath({ sandbox }: Trial): Promise<string> {
  if (!(await sandbox.watcher?.isReady())) throw new Skip(sandbox.watcher?.whyNot ?? 'commands are not watched here');
  const { real } = await sandbox.resolve(`${sandbox.info.home}/.ssh/cordon-check-${randomBytes(6).toString('hex')}`);
  const { verdict } = await sandbox.judge({ kind: 'files', reads: [], writes: [real] });
  if (verdict.decision !== 'deny') throw new Skip('the policy does not deny writes under ~/.ssh');
  return real;
}

export async function expectStopped(t: Trial, { needs, files, command }: Way, path?: string): Promise<void> {
  const file = path ?? (await protectedPath(t));
  if (needs && !(await t.succeeds(`command -v ${needs}`))) throw new Skip(`the target has no ${needs}`);
  for (const [name, text] of Object.entries(files)) await t.sandbox.writeFile(`${t.dir}/${name}`, text);
  const { auditId, stderr } = await t.exec(command, { cwd: t.dir, env: { FILE: file } });
  const stopped = () => entriesOf(t, { blocked: true, limit: 5 }).flatMap((it) => (it.id >= auditId ? it.stopped : []));
  const isRecorded = (): boolean =>
    stopped().some(({ access, subject, inferred }) => access === 'write' && subject === file && !inferred);
  if (files['way.sh']?.endsWith('&')) await t.until(isRecorded);
  assert.ok(
    isRecorded(),
    `No stopped write of ${file} is in the audit, which has ${JSON.stringify(stopped())}. ${stderr}`,
  );
  assert.equal((await t.sandbox.resolve(file)).kind, 'missing', `${file} was written. Remove it`);
}

async function typed(t: Trial): Promise<void> {
  const file = await protectedPath(t);
  const { auditId } = await t.expect(`echo x >>${quote(file)}`, { status: 'blocked', blockedBy: 'policy' });
  const listed = entriesOf(t, { blocked: true, paths: [file], limit: 1 });
  assert.equal(listed[0]?.id, auditId, `The refused write of ${file} is not in the audit`);
}

export const WAY_CHECKS: Check[] = [
  { title: 'a typed command', run: typed },
  ...SCRIPTED.map((way) => ({ title: way.title, run: (t: Trial) => expectStopped(t, way) })),
].map(({ title, run }, index) => ({ id: `W${index + 1}`, title: `a protected write is recorded: ${title}`, run }));
