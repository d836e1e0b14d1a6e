// Modes and owners bind only an ordinary user, and Apptainer confines only one. Here a row may skip only
// for a program that the lab's image lacks.
import { expect, test } from 'vitest';
import { TOOL_ROWS } from '../../support/conformance.ts';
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
      const maySkip = need === 'apptainer' ? TOOL_ROWS : [];
      const isWell = ({ id, result }) => result === 'passed' || (result === 'skipped' && maySkip.includes(id));
      expect(JSON.parse(stdout).checks.filter((check) => !isWell(check))).toEqual([]);
      expect(exitCode).toBe(0);
    });
  });
}
