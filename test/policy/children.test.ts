// The programs that a command starts. They are only classified here, and never run.
import { describe, expect, test } from 'vitest';
import { HOME, judgeWith, layer, WORKSPACE } from './support.ts';

const childOf = (line) => {
  const argv = line.replaceAll('~', HOME).split(' ');
  return { program: `/usr/bin/${argv[0]}`, argv, cwd: WORKSPACE };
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
