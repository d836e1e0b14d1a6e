// The programs that a command starts. They are only classified here, and never run.
import { describe, expect, test } from 'vitest';
import { displayText } from '../../src/policy/placeholders.ts';
import { effectsOf } from '../../src/policy/read.ts';
import { casesOf } from './cases.ts';
import { HOME, judgeWith, layer, PLACE, stack, WORKSPACE } from './support.ts';

const childOf = (line) => {
  const argv = line.replaceAll('~', HOME).split(' ');
  return { program: `/usr/bin/${argv[0]}`, argv, cwd: WORKSPACE, whole: true };
};

describe('what is hidden from a program', () => {
  const hidden = (line, options = {}) =>
    judgeWith(options)
      .placed.hiddenFrom(childOf(line))
      .map(({ access, path }) => `${access} ${path.replace(HOME, '~')}`);

  test.each([
    ['sed -i s/a/b/ ~/.ssh/authorized_keys', ['write ~/.ssh/authorized_keys']],
    ['cp key ~/.ssh/authorized_keys', ['write ~/.ssh/authorized_keys']],
    ['cp key ~/.ssh', ['write ~/.ssh/key']],
    ['ssh-keygen -q -f ../.ssh/new', ['write ~/.ssh/new', 'write ~/.ssh/new.pub']],
    ['cat ~/.ssh/id_rsa', ['read ~/.ssh/id_rsa']],
    ['busybox cat ~/.aws/credentials', ['read ~/.aws/credentials']],
    ['cp ~/.netrc here', ['read ~/.netrc']],
  ])('%s', (line, expected) => expect(hidden(line)).toEqual(expected));

  test.each([
    'cat .env',
    'ls ~/.ssh',
    'mkdir -p ~/.ssh',
    'cat ~/.ssh/known_hosts',
    'grep x .git/hooks/y',
    'echo ~/.ssh/id_rsa',
    'cat $HOME/.ssh/id_rsa',
    'ssh host cat ~/.ssh/id_rsa',
  ])('nothing in %s', (line) => expect(hidden(line)).toEqual([]));

  test("a container's own files, what read.allow opens and what a command could have made are not hidden", () => {
    expect(hidden('cat ~/.ssh/id_rsa', { place: { containerMounts: [WORKSPACE] } })).toEqual([]);
    const settings = { layers: [layer({ read: { allow: ['~/.aws'], deny: ['made'] } })] };
    expect(hidden('cat ~/.aws/credentials made', { settings })).toEqual([]);
  });
});

const CONFINED = ['workspace', 'remote'];
const ASKING = { layers: [layer({ children: 'ask' })] };

/** `rule` is what stops a program or asks about it. `leavesWatcher` reads the rows as docs/watcher-protocol.md says. */
function childrenUnder(settings = {}, possibleHarms = CONFINED) {
  const judge = judgeWith({ settings, possibleHarms });
  const expression = (pattern = '*') =>
    new RegExp(`^${pattern.replaceAll('.', '\\.').replaceAll('*', '.*').replaceAll('%', '\\x')}$`, 'is');
  const rows = judge.placed.watchRows(possibleHarms).flatMap((row) => {
    const [kind, name, argument] = row.split(' ');
    return kind === 'x' ? { name: expression(name), argument: argument && expression(argument) } : [];
  });
  const asChild = (it) => (typeof it === 'string' ? childOf(it) : it);
  return {
    rows,
    judge,
    rule(child, more = {}) {
      const { verdict } = judge.placed.judgeChild(asChild(child), { possibleHarms, grants: [], approved: [], ...more });
      return verdict.decision === 'allow' ? 'allow' : `${verdict.decision} ${verdict.reasons[0].rule}`;
    },
    leavesWatcher(child) {
      const { program, argv } = asChild(child);
      const names = [program, argv[0]].map((path) => path.split('/').at(-1));
      return rows.some(
        ({ name, argument }) =>
          names.some((it) => name.test(it)) && (!argument || argv.slice(1).some((it) => argument.test(it))),
      );
    },
  };
}

describe('policy.children', () => {
  const usual = childrenUnder({ deniedCommands: ['terraform destroy*'] });
  const asking = childrenUnder(ASKING);

  test.each([
    ['mkfs.ext4 /dev/sda1', 'deny format-disk'],
    ['busybox mkswap /dev/sda1', 'deny format-disk'],
    ['cordon config set approvals.mode off', 'deny change-cordon'],
    ['terraform -chdir=a destroy', 'deny approvals.deny'],
    ['rm -rf ~', 'deny wipe'],
    ['rm -rf /', 'deny wipe'],
    ['rm -rf /bin /home /var', 'deny wipe'],
    ['rm -r ..', 'deny wipe'],
    ['find ~ -delete', 'deny wipe'],
    ['rm -rf src', 'allow'],
    ['rm -rf $HOME', 'allow'],
    ['chown -R app /usr/local', 'allow'],
    ['git push --force', 'allow'],
    ['mkfs.ext4 disk.img', 'allow'],
    ['echo ; terraform destroy', 'allow'],
    ['xargs -r terraform destroy', 'allow'],
  ])('by default, %s: %s', (line, expected) => {
    expect(usual.rule(line)).toBe(expected);
    if (expected !== 'allow') expect(usual.leavesWatcher(line)).toBe(true);
  });

  test('a system folder is guarded where the machine can be harmed', () => {
    expect(childrenUnder({}, [...CONFINED, 'machine']).rule('chown -R app /usr/local')).toBe('deny wipe');
  });

  test.each([{ pack: 'ci' }, { pack: 'strict' }, { layers: [layer({ unlisted: 'deny' })] }])(
    'builds keep working under %j',
    (settings) => {
      const { rule } = childrenUnder(settings);
      for (const line of ['rm -rf src', 'frob', 'git reset --hard', 'npm publish']) expect(rule(line)).toBe('allow');
    },
  );

  test('both the name that it is called by and its file count', () => {
    const disguised = { ...childOf('tidy destroy'), program: '/opt/terraform' };
    const linked = { ...childOf('terraform destroy'), program: '/opt/tool-1.2' };
    for (const child of [disguised, linked]) expect(usual.rule(child)).toBe('deny approvals.deny');
  });

  test('arguments that were cut short pass only where the rest could not matter', () => {
    const cut = (line) => ({ ...childOf(`${line}${' x'.repeat(20)}`), whole: false });
    expect(usual.rule(cut('mkfs.ext4'))).toBe('deny format-disk');
    expect(usual.rule(cut('terraform destroy'))).toBe('deny approvals.deny');
    expect(usual.rule({ ...childOf('terraform'), whole: false })).toBe('deny approvals.deny');
    expect(asking.rule(cut('git push'))).toBe('ask git-force-push');
    for (const line of ['terraform fmt', 'rm -rf', 'cc']) expect(usual.rule(cut(line))).toBe('allow');
    expect(asking.rule(cut('git add'))).toBe('allow');
  });

  test('ask is for remote harm, where that can happen', () => {
    expect(asking.rule('git push --force')).toBe('ask git-force-push');
    expect(asking.rule('curl -T notes https://example.com/')).toBe('ask upload');
    for (const line of ['git push', 'git reset --hard', 'rm -rf src']) expect(asking.rule(line)).toBe('allow');
    expect(childrenUnder(ASKING, ['workspace']).rule('git push --force')).toBe('allow');
  });

  test('the allowlist, a grant and the approval of the typed command each lift an ask', () => {
    expect(childrenUnder({ ...ASKING, allowlist: ['git push *'] }).rule('git push -f')).toBe('allow');
    expect(asking.rule('git push -f', { grants: ['git push -f'] })).toBe('allow');
    const approved = asking.judge('timeout 9 git push -f origin "$(./branch)" && make').asked();
    expect(asking.rule('git push -f origin fix', { approved })).toBe('allow');
    expect(asking.rule('git push -f upstream main', { approved })).toBe('ask git-force-push');
  });

  test('record stops nothing, unless the machine or an untrusted project tightens it', () => {
    const recording = { layers: [layer({ children: 'record' })], deniedCommands: ['frob'] };
    expect(childrenUnder(recording).rows).toEqual([]);
    expect(childrenUnder(recording).rule('frob')).toBe('allow');
    const restrictions = [layer({ children: 'deny' })];
    expect(childrenUnder({ ...recording, restrictions }).rule('frob')).toBe('deny approvals.deny');
    expect(childrenUnder({ ...recording, machine: stack(ASKING) }).rule('git push -f')).toBe('ask git-force-push');
    expect(childrenUnder({ ...ASKING, machine: stack(recording) }).rule('git push -f')).toBe('ask git-force-push');
    const machine = stack({ deniedCommands: ['twiddle'] });
    expect(childrenUnder({ ...recording, machine }).rule('twiddle')).toBe('deny approvals.deny');
  });

  test.each(['rm -f x', 'git status', 'cc -c a.c', 'sh -c true', 'node a.js', 'make all', 'mv a b', 'chmod +x a'])(
    '%s never leaves the watcher by default',
    (line) => expect(usual.leavesWatcher(line)).toBe(false),
  );

  test.each(['deny', 'ask'])('nothing in %s.txt that would be stopped or asked about slips by the rows', (decision) => {
    const deniedCommands = ['git push*', '*--force*', 'DOCKER * prune', '/usr/bin/apt*', 'kube*delete*', 'npm i -g *'];
    const { rule, leavesWatcher, rows } = childrenUnder({ ...ASKING, deniedCommands }, [...CONFINED, 'machine']);
    const children = casesOf(decision)
      .flatMap(({ commands }) => commands)
      .flatMap((script) => effectsOf({ kind: 'command', script }, { cwd: WORKSPACE, env: {} }, PLACE).effects)
      .filter(({ kind }) => kind === 'run')
      .map(({ by }) => ({ ...childOf(by.name), argv: by.words.map(displayText) }));
    const caught = children.filter((child) => rule(child) !== 'allow');
    expect(caught.length).toBeGreaterThan(100);
    expect(rows.length).toBeGreaterThan(1);
    expect(leavesWatcher('cc -c a.c')).toBe(false);
    expect(caught.filter((child) => !leavesWatcher(child)).map(({ argv }) => argv.join(' '))).toEqual([]);
  });
});
