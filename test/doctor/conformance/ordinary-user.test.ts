// Modes and owners bind only an ordinary user, and Apptainer confines only one. Here no row may skip.
import { expect, test } from 'vitest';
import { describeWith } from '../../support/needs.ts';
import { ordinaryWorld } from '../../support/ordinary-user.ts';

const BACKENDS = {
  bubblewrap: { type: 'local', sandbox: 'required' },
  apptainer: { type: 'apptainer', binary: process.env.LAB_APPTAINER, image: process.env.LAB_APPTAINER_IMAGE },
};

for (const [need, tested] of Object.entries(BACKENDS)) {
  describeWith([need], `${need}, as an ordinary user`, () => {
    test('passes cordon doctor --conformance', { timeout: 600_000 }, async () => {
      const w = ordinaryWorld({ config: { terminal: { backend: 'tested' }, backends: { tested } } });
      const { stdout, stderr, exitCode } = await w.cordon(['doctor', '--conformance', '--json']);
      expect(stdout, stderr).not.toBe('');
      expect(JSON.parse(stdout).checks.filter(({ result }) => result !== 'passed')).toEqual([]);
      expect(exitCode).toBe(0);
    });
  });
}
