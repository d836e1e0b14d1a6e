import { readdirSync, rmSync, symlinkSync } from 'node:fs';
import { expect, test, vi } from 'vitest';
import { loadSettings } from '../../src/config/load.ts';
import { compilePolicy } from '../../src/policy/compile.ts';
import { openSandbox } from '../../src/runtime/runtime.ts';
import { kubernetesLab } from '../support/kubernetes-lab.ts';
import { describeWith } from '../support/needs.ts';
import { world } from '../support/world.ts';

const CLOSED = 'policy: { network: none }\n';
const OPEN = 'policy: { network: open }\n';
/** The watcher would refuse most of these writes, and a hold must work without it. */
const UNWATCHED = { audit: { trace: false } };

/** A project that tracks `files`, with a branch `loose` on which cordon.yaml is empty. */
function project(files = { 'cordon.yaml': CLOSED }, config = undefined) {
  const w = world({
    files: { 'cordon.yaml': '', 'sub/file': '' },
    config: typeof config === 'string' ? config : { ...config, ...UNWATCHED },
  });
  const commit = () => w.git('add', '-A') + w.git('commit', '-qm', 'x');
  commit();
  w.git('branch', 'loose');
  for (const [name, text] of Object.entries(files)) w.write(name, text);
  commit();
  const load = (options) => loadSettings({ env: w.env, cwd: w.workspace, ...options });
  const open = (options) =>
    openSandbox({ env: w.env, cwd: w.workspace, checkpoints: false, config: UNWATCHED, ...options });
  /** In a script, which the policy cannot read. */
  const scripted = (script) => {
    w.write('.git/script', script);
    return `sh ${w.path('.git/script')}`;
  };
  async function inSandbox(script, options) {
    const heard = [];
    const sandbox = await open({ onNotice: (text) => heard.push(text), ...options });
    const result = await sandbox.exec(scripted(script)).finally(() => sandbox.close());
    expect(result).toMatchObject({ exitCode: 0 });
    return [...result.notices, ...heard].join('\n');
  }
  const network = async (options) => compilePolicy((await load(options)).policy).network;
  return { ...w, commit, load, open, scripted, inSandbox, network };
}

describeWith(['bubblewrap'], 'a sandbox cannot loosen its policy', () => {
  test.each([
    ': > cordon.yaml',
    'git mv cordon.yaml other.yaml',
    'git checkout -q loose',
    'echo "not: [valid" > cordon.yaml',
    'rm cordon.yaml; mkfifo cordon.yaml',
  ])('by %s', async (script) => {
    const w = project();
    expect(await w.inSandbox(script)).toContain('cordon trust --changes');
    expect(await w.network()).toBe('none');
    expect((await w.load()).notices).toEqual([expect.stringContaining('cordon trust --changes')]);
  });

  test("nor in steps, and a person's edit then takes effect", async () => {
    const w = project();
    await w.inSandbox('echo "# one" > cordon.yaml');
    await w.inSandbox('echo "# two" > cordon.yaml');
    expect(await w.network()).toBe('none');
    expect(readdirSync(w.path('~/.cordon/holds'))).toHaveLength(1);
    w.write('cordon.yaml', '# mine\n');
    expect(await w.network()).toBe('open');
    await w.inSandbox('true');
    expect(readdirSync(w.path('~/.cordon/holds'))).toEqual([]);
  });

  test('what a change tightens applies at once, and a checkout there and back leaves nothing held', async () => {
    const w = project({ 'cordon.yaml': '# nothing\n' });
    await w.inSandbox('git checkout -q loose && git checkout -q main');
    expect((await w.load()).notices).toEqual([]);
    await w.inSandbox(`echo '${CLOSED}' > cordon.yaml`);
    expect(await w.network()).toBe('none');
    await w.inSandbox('git stash -q');
    expect(await w.network()).toBe('none');
  });

  test('a trusted file keeps all its settings, until the change is accepted', async () => {
    const w = project({ 'cordon.yaml': 'policy: { extends: more.yaml }', 'more.yaml': 'write: { outside: deny }' });
    await w.cordon(['trust', '--yes']);
    await w.inSandbox('rm more.yaml; : > cordon.yaml');
    expect((await w.load()).policy.layers).toMatchObject([{ write: { outside: 'deny' } }]);
    expect((await w.cordon(['trust', '--changes'])).stderr).toContain('no terminal');
    expect(await w.cordon(['trust', '--changes', '--yes'])).toMatchObject({
      exitCode: 0,
      stdout: expect.stringContaining('-write: { outside: deny }'),
    });
    expect(await w.load()).toMatchObject({ policy: { layers: [] }, notices: [] });
  });

  test('nor by bringing back a file that was trusted once', async () => {
    const w = project({ 'cordon.yaml': 'approvals: { mode: off }' });
    await w.cordon(['trust', '--yes']);
    rmSync(w.path('cordon.yaml'));
    await w.inSandbox('git checkout -q cordon.yaml');
    expect((await w.load()).approvals.mode).toBe('smart');
  });

  test("nor through a --config, or the user's own config where it links into the project", async () => {
    const w = project({ 'ci.yaml': CLOSED, 'mine.yaml': 'approvals: { mode: manual }' }, {});
    rmSync(w.path('~/.cordon/config.yaml'));
    symlinkSync(w.path('mine.yaml'), w.path('~/.cordon/config.yaml'));
    const named = { configFile: 'ci.yaml' };
    await w.inSandbox(`echo '${OPEN}' > ci.yaml`, named);
    expect(await w.network(named)).toBe('none');
    // A mount keeps commands from this one, so the write stands for any way round it.
    await using _ = await w.open();
    w.write('mine.yaml', '');
    expect((await w.load()).approvals.mode).toBe('manual');
  });

  test('a driver that it has changed is not loaded', async () => {
    const w = project({ 'driver.js': '' }, { backends: { mine: { type: '~/project/driver.js' } } });
    await w.inSandbox('echo // changed > driver.js');
    await expect(w.load()).rejects.toThrow(/driver\.js was changed.*cordon trust --changes/);
  });

  test('nor by making a nearer workspace', async () => {
    const w = project();
    const cwd = w.path('sub');
    await w.inSandbox('git init -q; mkdir ../other; git init -q ../other', { cwd });
    expect((await w.load({ cwd })).workspace).toBe(w.workspace);
    expect(await w.network({ cwd: w.path('other') })).toBe('none');
    expect(await w.network({ workspace: w.path('other') })).toBe('open');
  });

  test('nor if Cordon is killed first', async () => {
    const w = project();
    const running = w.cordon(['exec', w.scripted(': > cordon.yaml; sleep 600')]);
    await vi.waitFor(() => expect(w.read('cordon.yaml')).toBe(''), { timeout: 30_000 });
    running.kill('SIGKILL');
    await running;
    expect(await w.network()).toBe('none');
    await w.inSandbox('true');
    expect(await w.network()).toBe('none');
    w.write('cordon.yaml', '# mine\n');
    expect(await w.network()).toBe('open');
  });

  test("an edit of the user's own config takes effect while a sandbox is open", async () => {
    const w = project({ 'cordon.yaml': '# nothing' }, CLOSED);
    await using _ = await w.open();
    w.configure(OPEN);
    expect(await w.network()).toBe('open');
  });
});

describeWith(['docker'], 'a named session', () => {
  test('is held for as long as it runs something of its own', async ({ onTestFinished }) => {
    const backends = { docker: { image: process.env.LAB_IMAGE } };
    const w = project({ 'cordon.yaml': CLOSED }, { terminal: { backend: 'docker' }, backends });
    w.env.DOCKER_HOST = process.env.LAB_DOCKER_HOST;
    onTestFinished(() => w.cordon(['stop', 's', '--yes']));
    await w.inSandbox('true', { session: 's' });
    expect(readdirSync(w.path('~/.cordon/holds'))).toEqual([]);

    const later = 'while [ ! -e go ]; do sleep 0.1; done; : > cordon.yaml';
    await w.inSandbox(`env -i setsid sh -c '${later}' >/dev/null 2>&1 &\nsleep 0.2`, { session: 's' });
    w.write('go', '');
    await vi.waitFor(() => expect(w.read('cordon.yaml')).toBe(''), { timeout: 30_000 });
    expect(await w.network()).toBe('none');
  });
});

describeWith(['kubernetes'], 'a copied workspace', () => {
  test('brings back no looser policy', async ({ onTestFinished }) => {
    const lab = kubernetesLab();
    onTestFinished(lab.remove);
    const config = { terminal: { backend: 'cluster' }, backends: { cluster: lab.backend } };
    const w = project(
      { 'cordon.yaml': 'approvals: { deny: [make] }', 'empty.sh': ': > cordon.yaml; touch made' },
      config,
    );
    await using sandbox = await w.open();
    expect(await sandbox.exec('sh empty.sh')).toMatchObject({ exitCode: 0 });
    await sandbox.close();
    expect(w.read('made')).toBe('');
    expect((await w.load()).policy.deniedCommands).toEqual(['make']);
  });
});
