import assert from 'node:assert/strict';
import { randomBytes } from 'node:crypto';
import { mkdirSync, mkdtempSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import type { FileGate } from '../../../sandbox/file-gate.ts';
import { versionOf, walk } from '../../../workspace/host-files.ts';
import { copyFromTarget, copyToTarget } from '../../../workspace/transfer/cp.ts';
import { type Check, MIB } from '../trial.ts';

/** The host's side is the check's own scratch folder, and it is the backend that is on trial. */
const SCRATCH_GATE: FileGate = {
  isRestricted: () => false,
  decide: async () => 'allow',
  runAuthorized: (_, work) => work(),
};

const contentsOf = (root: string) => [...walk(root)].sort().map((path) => [path, versionOf(join(root, path))]);

export const TRANSFER_CHECKS: Check[] = [
  {
    id: 'F12',
    title: 'a file and a tree are copied in, and back out',
    async run(t) {
      const host = mkdtempSync(join(tmpdir(), 'cordon-transfer-'));
      const transfer = { sandbox: t.sandbox, gate: SCRATCH_GATE, hostCwd: host, home: host };
      const bytes = randomBytes(MIB);
      try {
        mkdirSync(join(host, 'tree/empty'), { recursive: true });
        writeFileSync(join(host, 'tree/data'), bytes);
        writeFileSync(join(host, 'tree/run'), '#!/bin/sh\necho ran\n', { mode: 0o755 });
        writeFileSync(join(host, `tree/-it's "${'é'.repeat(60)}"`), '');
        symlinkSync('run', join(host, 'tree/link'));

        await copyToTarget(transfer, 'tree', t.dir);
        await copyToTarget(transfer, 'tree/data', `${t.dir}/single`);
        await t.expectContent('single', bytes);
        assert.equal(await t.out('test -d tree/empty && ls -l tree/run | cut -c4 && readlink tree/link'), 'x\nrun\n');

        await copyFromTarget(transfer, `${t.dir}/tree`, 'back');
        await copyFromTarget(transfer, `${t.dir}/single`, '.');
        assert.deepEqual(contentsOf(join(host, 'back')), contentsOf(join(host, 'tree')));
        assert.equal(versionOf(join(host, 'single')), versionOf(join(host, 'tree/data')));
      } finally {
        rmSync(host, { recursive: true, force: true });
      }
    },
  },
];
