import { existsSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { describeWith } from '../../support/needs.ts';
import { auditOf, sandboxIn, UNCONFINED } from '../../support/sandbox.ts';
import { startSshd } from '../../support/sshd.ts';
import { world } from '../../support/world.ts';

async function open(backend) {
  const server = backend === 'ssh' && (await startSshd());
  const config = server ? { terminal: { backend: 'box' }, backends: { box: server.backend } } : UNCONFINED;
  const w = world({ config: { ...config, approvals: { mode: 'manual' } } });
  const home = server ? server.home : w.path('~/').replace(/\/$/, '');
  const heard = [];
  const sandbox = await sandboxIn(w, { onApproval: async () => 'once', onNotice: (text) => heard.push(text) });
  /** In a file, out of the policy's sight. */
  const run = (script) => {
    writeFileSync(join(home, 's.sh'), `cd; ${script}`);
    return sandbox.exec('sh ~/s.sh');
  };
  const warned = (entry = auditOf(w).at(-1)) =>
    entry.warnings.map(({ path, why }) => `${path.replace(home, '~')} ${/^It (.*?) (during|between)/.exec(why)?.[1]}`);
  return { w, home, sandbox, run, warned, heard };
}

for (const [backend, needs] of Object.entries({ ssh: ['ssh', 'root'], local: [] })) {
  describeWith(needs, `key stores on unconfined ${backend}`, () => {
    test('each kind of change is said at once, and recorded with its path', async () => {
      const { w, home, run, warned } = await open(backend);
      const keys = '.ssh/authorized_keys';
      for (const [script, ...expected] of [
        [`mkdir .ssh; echo one >${keys}`, `~/${keys} was created`, '~/.ssh was created'],
        [`echo dummy-key >>${keys}`, `~/${keys} was changed`],
        [`cp -p ${keys} old; sed s/one/two/ old >${keys}; touch -r old ${keys}`, `~/${keys} was changed`],
        [`mv old ${keys}`, `~/${keys} was changed`],
        [`chmod 400 ${keys}`, `~/${keys} had its mode or owner changed`],
        [`sed -i s/one/two/ ${keys}; chmod 600 ${keys}`, `~/${keys} was changed, and had its mode or owner changed`],
        [`printf X 1<>${keys}; chmod 640 ${keys}`, `~/${keys} was changed, and had its mode or owner changed`],
        [`rm -f ${keys}`, `~/${keys} was removed`],
        ['ln -s ../elsewhere .ssh/rc', '~/.ssh/rc was created'],
        ["touch '.ssh/.a b|\nc'", '~/.ssh/.a b|\nc was created'],
        ['echo x >.netrc', '~/.netrc was created'],
        ['mkdir -p .kube/cache; touch .kube/cache/a', '~/.kube was created'],
        ['cat .netrc; ls .ssh; touch other'],
      ]) {
        const { notices } = await run(script);
        expect(warned(), script).toEqual(expected);
        expect(notices).toEqual(expected.map(() => expect.stringContaining(`Warning: ${home}/.`)));
      }
      const { stdout } = await w.cordon(['audit', '--path', '~/.ssh', '--json']);
      expect(stdout).toContain(`${home}/${keys}`);
      expect(auditOf(w, { paths: ['~/.ssh'] })).toHaveLength(10);

      await run(`for n in $(seq 40); do touch .ssh/a$n; done; touch ${keys}`);
      expect([warned()[0], warned().length]).toEqual([`~/${keys} was created`, 21]);
    });

    test("an approved write raises nothing, and a background process's is noticed later", async () => {
      const { w, home, sandbox, run, warned, heard } = await open(backend);
      await sandbox.writeFile('~/.ssh/config', 'Host a\n');
      const { exitCode, notices } = await sandbox.exec('echo Host b >> ~/.ssh/config');
      expect([exitCode, notices.filter((text) => text.includes('.ssh'))]).toEqual([0, []]);
      expect(auditOf(w).flatMap((entry) => warned(entry))).toEqual([]);

      const inBackground = async (name) => {
        await run(
          `(until [ -e go.${name} ]; do sleep 0.05; done; echo x >>.ssh/${name}; sleep 0.05; touch done.${name}) &`,
        );
        writeFileSync(join(home, `go.${name}`), '');
        await expect.poll(() => existsSync(join(home, `done.${name}`))).toBe(true);
      };
      await inBackground('config');
      expect((await sandbox.exec('true')).notices).toEqual([expect.stringMatching(/config: It was changed between/)]);
      await inBackground('last');
      await sandbox.close();
      expect(heard).toContainEqual(expect.stringContaining(`${home}/.ssh/last`));
      const later = auditOf(w).filter(({ tool }) => tool === 'background');
      expect(later.map((entry) => warned(entry))).toEqual([['~/.ssh/config was changed'], ['~/.ssh/last was created']]);
    });
  });
}
