import { existsSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { detach } from '../../../src/sessions/detached/detach.ts';
import { waitForJob } from '../../../src/sessions/detached/follow.ts';
import { listSandboxes, stopSession } from '../../../src/sessions/sessions.ts';
import { describeWith } from '../../support/needs.ts';
import { auditOf } from '../../support/sandbox.ts';
import { startSshd } from '../../support/sshd.ts';
import { world } from '../../support/world.ts';

describeWith(['ssh', 'root'], 'a detached command on unconfined ssh', () => {
  test('each change to a key store is said and recorded once, whenever it is made, unless it was approved', async () => {
    const { backend, home } = await startSshd();
    const w = world({
      config: { terminal: { backend: 'box' }, backends: { box: backend }, approvals: { mode: 'manual' } },
    });
    const heard = [];
    const onNotice = (text) => void heard.push(text);
    const options = { env: w.env, cwd: w.workspace, onNotice, onApproval: async () => 'once' as const };
    const script = `cd; mkdir -p .ssh; echo a >>.ssh/early
      for n in $(seq 600); do [ -e go ] || sleep 0.1; done; echo b >>.ssh/authorized_keys; touch done`;
    writeFileSync(join(home, 'setup.sh'), script);
    const request = { command: 'sh ~/setup.sh; echo Host a >> ~/.ssh/config' };
    let auditId = 0;
    await detach({ ...options, session: 'd', asOwnerProcess: false }, request, (started) => {
      auditId = started.auditId;
    });
    await listSandboxes(options);
    writeFileSync(join(home, 'go'), '');
    await expect.poll(() => existsSync(join(home, 'done')), { timeout: 30_000 }).toBe(true);
    await waitForJob('d', options);
    await stopSession('d', options);

    const entries = auditOf(w, { paths: ['~/.ssh'] }).filter(({ warnings }) => warnings.length);
    const warnings = entries.flatMap((entry) => entry.warnings);
    // A listing may catch the early file between its making and its first byte.
    const paths = warnings.map(({ path }) => path.replace(`${home}/`, '')).filter((path) => path !== '.ssh');
    expect([...new Set(paths)].sort()).toEqual(['.ssh/authorized_keys', '.ssh/early']);
    expect(paths.filter((path) => path.endsWith('_keys'))).toHaveLength(1);
    expect(heard.filter((text) => text.startsWith('Warning'))).toEqual(
      warnings.map(({ path, why }) => `Warning: ${path}: ${why}`),
    );
    expect(entries).toMatchObject(entries.map(() => ({ startedBy: auditId })));
  });
});
