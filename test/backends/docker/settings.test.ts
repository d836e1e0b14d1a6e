import { symlinkSync } from 'node:fs';
import { expect, test } from 'vitest';
import { chooseAccount } from '../../../backends/docker/account.ts';
import { chooseLimits } from '../../../backends/docker/limits.ts';
import { registryOf } from '../../../backends/docker/registry-login.ts';
import { world } from '../../support/world.ts';
import { dockerIn } from './harness.ts';

const INFO = { NCPU: 2, MemoryLimit: true, CpuCfsQuota: true, PidsLimit: true, OperatingSystem: 'Debian' };

test.each([
  { memory: 4096 },
  { cpus: 0 },
  { image: 'node 22' },
  { mounts: ['/a:relative'] },
  { mounts: ['/a:/b:readonly'] },
  { shadow: ['../elsewhere'] },
  { shadow: ['a/../..'] },
  { shadow: ['.'] },
  { shadow: ['.git/hooks'] },
  { env: { 'A=B': 'c' } },
  { gpus: 0 },
  { privileged: true },
])('%j is refused', (options) => {
  expect(() => dockerIn(world({ git: false }), { options })).toThrow(Object.keys(options)[0]);
});

test.each([
  { why: 'an unknown credential', change: () => ({ credentials: ['aws'] }), names: 'terminal.credentials' },
  { why: 'the home as the workspace', change: ({ home }) => ({ workspace: home }), names: '--workspace' },
])('I7: $why is refused by name', ({ change, names }) => {
  const w = world({ git: false });
  const { configured, request } = dockerIn(w, change(w));
  expect(() => configured.create(request)).toThrow(names);
});

test.each([
  ['memory', 'MemoryLimit'],
  ['cpus', 'CpuCfsQuota'],
  ['pids', 'PidsLimit'],
])('I7: a %s limit that the daemon lacks is an error if the user set it, else a warning', (name, feature) => {
  const info = { ...INFO, [feature]: false };
  expect(() => chooseLimits({ [name]: 64 }, info)).toThrow(`cannot enforce the \`${name}\` limit`);
  expect(chooseLimits({}, info)).not.toHaveProperty(name);
  expect(chooseLimits({}, info).warning).toContain(`cannot limit ${name}.`);
});

test('the default limits fit the machine', () => {
  expect(chooseLimits({}, INFO)).toEqual({ cpus: 2, memory: 4 * 1024 ** 3, pids: 2048 });
});

const IMAGE = {
  name: 'node',
  shell: '/bin/sh',
  passwd: 'root:x:0:0::/root:/bin/sh\nnode:x:1000:1001::/home/node:/bin/sh',
  group: 'root:x:0:\nstaff:x:50:\n',
};
const ADA = { uid: 501, gid: 20, name: 'ada', nativeLinux: true };
const DESKTOP = { OperatingSystem: 'Docker Desktop' };

test.each([
  { why: 'the user', entry: 'ada:x:501:20', isHostUser: true },
  { why: 'a uid that the image has', user: { uid: 1000 }, entry: 'node:x:1000:20', isHostUser: true },
  { why: 'a name that the image has', user: { name: 'node' }, entry: 'cordon501:x:501:20', isHostUser: true },
  { why: 'rootless', info: { SecurityOptions: ['name=rootless'] }, entry: 'root:x:0:0', isHostUser: true },
  { why: 'Docker Desktop on Linux', info: DESKTOP, entry: 'root:x:0:0', isHostUser: true },
  {
    why: 'Docker Desktop on a Mac',
    info: DESKTOP,
    user: { nativeLinux: false },
    entry: 'ada:x:501:20',
    isHostUser: true,
  },
  { why: 'a user by name', written: 'node', entry: 'node:x:1000:1001', isHostUser: false },
  { why: 'a user and group', written: '7:staff', entry: 'ada:x:7:50', isHostUser: false },
])('the account for $why', ({ written, info, user, entry, isHostUser }) => {
  const account = chooseAccount(written, IMAGE, { ...INFO, ...info }, '/home/ada', { ...ADA, ...user });
  const own = account.passwd.split('\n').filter((line) => line.split(':')[2] === String(account.uid));
  expect(own).toEqual([`${entry}::/home/ada:/bin/sh`]);
  expect(account.group).toContain(`:x:${account.gid}:`);
  expect(account.isHostUser).toBe(isHostUser);
});

test.each([
  ['node:22', 'https://index.docker.io/v1/'],
  ['team/app', 'https://index.docker.io/v1/'],
  ['docker.io/team/app', 'https://index.docker.io/v1/'],
  ['localhost/app', 'localhost'],
  ['images.example.com:5000/team/app:1.0', 'images.example.com:5000'],
])('the login for %s is that of %s', (image, registry) => {
  expect(registryOf(image)).toBe(registry);
});

test.each([
  { change: { network: 'open' }, harms: ['workspace', 'remote'] },
  { change: { network: 'open', options: { network: false } }, harms: ['workspace'] },
  { change: { options: { network: 'host' } }, harms: ['workspace'] },
  { change: { options: { mounts: ['~/data:ro'] } }, harms: ['workspace'] },
  { change: { options: { mounts: ['~/data'] } }, harms: ['workspace', 'machine'] },
  { change: { options: { mounts: ['a-volume:/data'] } }, harms: ['workspace', 'machine'] },
])('a preview of $change needs no daemon', async ({ change, harms }) => {
  const w = world({ git: false, files: { '~/data/a': '' } });
  const { configured, request } = dockerIn(w, { ...change, env: { DOCKER_HOST: `unix://${w.root}/none` } });
  expect((await configured.preview(request)).possibleHarms).toEqual(harms);
});

test('neither a link in the workspace nor a safe root that holds the home is mounted', async () => {
  const w = world({ git: false, files: { '~/data/a': '' } });
  symlinkSync(w.path('~/data'), w.path('out'));
  const { configured, request } = dockerIn(w, { protect: { writableRoots: [w.path('out'), w.home] } });
  expect((await configured.preview(request)).containerMounts).toEqual([w.workspace]);
});
