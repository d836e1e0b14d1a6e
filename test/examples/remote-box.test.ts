import { chownSync, mkdirSync, readFileSync, statSync } from 'node:fs';
import { execa } from 'execa';
import { expect, test } from 'vitest';
import { describeWith } from '../support/needs.ts';
import { startSshd } from '../support/sshd.ts';
import { CLI, world } from '../support/world.ts';

const page = readFileSync(new URL('../../docs/guides/remote-box.md', import.meta.url), 'utf8');
const blocks = (language) =>
  [...page.matchAll(new RegExp(`\`\`\`${language}\\n(.*?) *\`\`\``, 'gs'))].map(([, text]) =>
    text.replace(/^ {3}/gm, ''),
  );

describeWith(['ssh', 'root'], 'docs/guides/remote-box.md', () => {
  test('works as written', async () => {
    const server = await startSshd();
    const { uid, gid } = statSync(server.home);
    mkdirSync(`${server.home}/app`);
    chownSync(`${server.home}/app`, uid, gid);
    const alias = `Host build1\nHostName 127.0.0.1\nPort ${server.port}\nUser remote\nIdentityFile ${server.key.path}\n`;
    const files = { '~/.ssh/config': alias, '~/.ssh/known_hosts': readFileSync(server.file('known_hosts')) };
    const w = world({ config: blocks('yaml')[0], files });
    let output = '';
    for (const line of blocks('sh').join('').trim().split('\n')) {
      const script = `cordon() { "$0" ${JSON.stringify(CLI)} "$@"; }\n${line}`;
      const options = { cwd: w.workspace, env: w.env, extendEnv: false, stdin: 'ignore', reject: false, all: true };
      const { exitCode, all } = await execa('sh', ['-c', script, process.execPath], options);
      expect(exitCode, `${line}\n${all}`).toBe(Number(/# exits (\d+)/.exec(line)?.[1] ?? 0));
      output = all;
    }
    expect(w.read('version')).toBe('v2\n');
    expect(output).toContain(`${server.home}/.ssh/authorized_keys`);
  });
});
