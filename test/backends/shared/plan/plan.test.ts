// What a sandbox must see, tried from inside real ones. A row is a script, and what it prints or how it fails.
import { once } from 'node:events';
import { existsSync, readdirSync, symlinkSync } from 'node:fs';
import { createServer } from 'node:net';
import { expect, onTestFinished, test } from 'vitest';
import { describeWith } from '../../../support/needs.ts';
import { ordinaryWorld } from '../../../support/ordinary-user.ts';
import { world } from '../../../support/world.ts';
import { dockerIn } from '../../docker/harness.ts';
import { throughScripts } from '../bubblewrap/drivers.ts';
import { drive, shellOn } from '../driving.ts';
import { driveAsUser } from '../driving-as-user.ts';

const options = { binary: process.env.LAB_APPTAINER, image: process.env.LAB_APPTAINER_IMAGE };

async function openDocker(w, more) {
  const docker = dockerIn(w, more);
  const { backend, target } = await docker.start();
  return { target, notices: docker.notices, sh: shellOn(await backend.spawn()) };
}

const BACKENDS = [
  { name: 'local', needs: 'bubblewrap', make: ordinaryWorld, open: (w, more) => driveAsUser('local', w, more) },
  { name: 'ssh', needs: 'bubblewrap', make: world, open: (w, more) => drive(throughScripts, w, more) },
  { name: 'docker', needs: 'docker', make: world, open: openDocker },
  {
    name: 'apptainer',
    needs: 'apptainer',
    make: ordinaryWorld,
    open: (w, more) => driveAsUser('apptainer', w, { options, ...more }),
  },
];

const NPMRC = 'registry=https://npm.example/\n//npm.example/:_authToken=dummy';
const FILES = {
  '.env': 'A=1',
  'src/deep/.env': '',
  'lib/.env': '',
  'vault/key': 'dummy',
  'private.pem': 'dummy',
  '~/extra/.env': '',
  '~/outside/file': '',
  '~/other/file': '',
  '~/.npm/old': '',
  '~/.ssh/id_ed25519': 'dummy',
  '~/.ssh/id_ed25519.pub': 'public',
  '~/.ssh/known_hosts': 'hosts',
  '~/.aws/credentials': 'dummy',
  '~/.netrc': 'dummy',
  '~/.npmrc': NPMRC,
};

const FAILS = /./;
const REFUSED = /Read-only file system|Permission denied/;
const refused = (paths, only = undefined) => paths.map((path) => [`echo x >>${path}`, REFUSED, only]);
const CACHE = `"\${npm_config_cache:-$HOME/.npm}"`;

const CASES = [
  {
    what: 'safe roots, key stores and credentials that are not lent (I3)',
    request: (w) => ({
      protect: { writableRoots: ['~/extra', 'link'].map(w.path), hidden: ['vault', 'private.pem'].map(w.path) },
    }),
    rows: [
      ['echo a >a && echo b >~/extra/b && echo c >/tmp/c && : >/dev/shm/d >/dev/null', ''],
      ...refused(['.env', 'src/deep/.env', '.git/hooks/pre-commit', 'vault/new', 'private.pem', '~/extra/.env']),
      ...refused(['~/.ssh/authorized_keys', '~/.ssh/known_hosts', '~/.aws/new', '~/.aws/credentials']),
      ...refused(['~/.netrc', '~/.npmrc']),
      ...refused(['~/new', '/run/new', '/dev/new', '/run/cordon/pipes/new'], ['local', 'ssh']),
      ['echo x >link/new', FAILS],
      ['cat vault/key private.pem ~/.ssh/id_ed25519 ~/.aws/credentials ~/.netrc 2>/dev/null; :', ''],
      ['cat ~/.ssh/known_hosts ~/.ssh/*.pub', 'hostspublic', ['local', 'ssh', 'docker']],
      ['cat ~/.npmrc', 'registry=https://npm.example/'],
      ['echo "$SSH_AUTH_SOCK"', ''],
    ],
    after(w, { target }) {
      expect(target.enforced).toMatchObject({ filesystem: true, network: false, processes: true });
      expect([w.read('a'), w.read('~/extra/b')]).toEqual(['a\n', 'b\n']);
      expect(readdirSync(w.path('~/outside'))).toEqual(['file']);
    },
  },
  {
    what: 'a workspace of which only a part is a safe root',
    request: (w) => ({ protect: { instead: { writableRoots: [w.path('src'), '/tmp'] } } }),
    rows: [['touch src/d src/deep/e', ''], ...refused(['top', 'lib/b', '.git/c', 'src/deep/.env'])],
  },
  {
    what: 'credentials that are lent',
    request: () => ({ credentials: ['npm', 'ssh-agent'] }),
    rows: [
      ['cat ~/.npmrc', NPMRC],
      ['test -S "$SSH_AUTH_SOCK" && cat ~/.ssh/known_hosts', 'hosts'],
      ['cat ~/.ssh/id_ed25519', FAILS],
      ...refused(['~/.npmrc']),
    ],
  },
  {
    what: "a job's copy",
    request: (w) => ({
      copyWorkspace: true,
      credentials: ['npm', 'ssh-agent'],
      protect: { writableRoots: [w.path('~/extra')] },
    }),
    rows: [
      ['ls -A; : >made && : >~/made', ''],
      ['echo "$SSH_AUTH_SOCK"; test ! -e /run/cordon/ssh-agent', ''],
      ['cat ~/.npmrc', NPMRC],
      ['cat ~/.ssh/known_hosts', FAILS],
      ['cat ~/extra/.env', FAILS],
    ],
    after(w, { target, notices }) {
      expect(target.workspaceKind).toBe('copy');
      expect(notices).toContain('The SSH agent is not lent to a sandbox that works on a copy.');
      expect(['made', '~/made'].map(w.path).filter(existsSync)).toEqual([]);
    },
  },
  {
    what: 'caches that last, for one project alone',
    request: () => ({}),
    rows: [[`mkdir -p ${CACHE} && echo x >${CACHE}/new`, '']],
    async after(w, _, open) {
      expect(readdirSync(w.path('~/.npm'))).toEqual(['old']);
      const read = async (id, workspace) => {
        const { sh } = await open({ id, workspace, stateDir: w.path(`~/.cordon/sandboxes/${id}`) });
        return sh(`cat ${CACHE}/new 2>/dev/null`);
      };
      expect(await read('same', w.workspace)).toEqual({ code: 0, out: 'x' });
      expect(await read('other', w.path('~/other'))).toEqual({ code: 1, out: '' });
    },
  },
];

for (const { name, needs, make, open } of BACKENDS) {
  describeWith([needs], `a sandbox on ${name}`, () => {
    test.each(CASES.map((it) => [it.what, it]))('sees %s', async (_, { request, rows, after }) => {
      const w = make({ files: FILES });
      symlinkSync('../outside', w.path('link'));
      w.env.SSH_AUTH_SOCK = w.path('~/agent.sock');
      const agent = createServer().listen(w.env.SSH_AUTH_SOCK);
      onTestFinished(() => void agent.close());
      await once(agent, 'listening');

      const start = async (more) => {
        const { sh, ...rest } = await open(w, { network: 'open', ...more });
        // A bare channel lacks the target's variables, which Cordon's shell would export.
        const exports = Object.entries(rest.target.env ?? {}).map(([key, value]) => `export ${key}=${value}; `);
        return { ...rest, sh: (script) => sh(exports.join('') + script) };
      };
      const sandbox = await start(request(w));
      for (const [script, expected, only] of rows) {
        if (only && !only.includes(name)) continue;
        const { code, out } = await sandbox.sh(script);
        const fails = expected instanceof RegExp;
        expect
          .soft({ script, fails: code !== 0, out })
          .toEqual({ script, fails, out: fails ? expect.stringMatching(expected) : expected });
      }
      await after?.(w, sandbox, start);
    });
  });
}
