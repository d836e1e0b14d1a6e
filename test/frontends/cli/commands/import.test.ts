import { existsSync, statSync } from 'node:fs';
import { expect, test } from 'vitest';
import { parse } from 'yaml';
import { findLocations } from '../../../../src/config/locations.ts';
import { showSettings } from '../../../../src/config/show.ts';
import { planImport } from '../../../../src/frontends/import/plan.ts';
import { planSettings } from '../../../../src/frontends/import/settings.ts';
import { HERMES_CONFIG, load, refusal } from '../../../config/support.ts';
import { world } from '../../../support/world.ts';

const FILE = '~/.cordon/config.yaml';
const DOTENV =
  'ATTIC_KEY="secret one"\nOPENAI_API_KEY=secret-two\nOPENAI_BASE_URL=http://127.0.0.1:5\nDISCORD_TOKEN=secret-three\n';
const hermes = (files = {}) =>
  world({
    files: { '~/.hermes/config.yaml': HERMES_CONFIG, '~/.hermes/.env': DOTENV, '~/.hermes/auth.json': '{}', ...files },
  });

async function imported(w) {
  const plan = await planImport([planSettings], w.path('~/.hermes'), findLocations({ env: w.env, cwd: w.workspace }));
  await plan.apply();
  return plan;
}

test('a dry run lists what would and would not come, with no secret, and writes nothing', async () => {
  const w = hermes();
  const { stdout, exitCode } = await w.cordon(['import', 'hermes', '--dry-run']);
  expect(exitCode).toBe(0);
  for (const part of [
    'Would import',
    'terminal.backend',
    'ATTIC_KEY',
    'recursive delete',
    'DISCORD_TOKEN',
    'auth.json',
    'display',
  ]) {
    expect(stdout).toContain(part);
  }
  expect(stdout).not.toMatch(/secret.(one|two|three)/);
  expect(existsSync(w.path('~/.cordon'))).toBe(false);
});

test('the result is what --config gives, and a second import changes nothing', async () => {
  const w = hermes();
  const direct = showSettings(await load(w, { configFile: '~/.hermes/config.yaml' }));
  const { stdout } = await w.cordon(['import', 'hermes', '--from', '../.hermes', '--json']);
  expect(JSON.parse(stdout).carried).toContain('terminal.backend: "docker"');
  const settings = await load(w);
  expect(showSettings(settings)).toEqual(direct);
  expect(settings).toMatchObject({ notices: [], env: { ATTIC_KEY: 'secret one', OPENAI_API_KEY: 'secret-two' } });
  expect(settings.env.DISCORD_TOKEN).toBeUndefined();
  expect(statSync(w.path('~/.cordon/.env')).mode & 0o777).toBe(0o600);

  const before = [w.read(FILE), w.read('~/.cordon/.env')];
  expect((await imported(w)).carried).toEqual([]);
  expect([w.read(FILE), w.read('~/.cordon/.env')]).toEqual(before);
});

test('nothing is overwritten, and what was allowed for a container is not allowed on the host', async () => {
  const w = hermes({
    [FILE]: '# Mine.\nterminal:\n  backend: local   # stay\nmodel: mine\napprovals: { deny: [a] }\n',
    '~/.cordon/.env': 'OPENAI_API_KEY=mine',
  });
  const { leftOut } = await imported(w);
  expect(w.read(FILE)).toContain('# Mine.\nterminal:\n  backend: local   # stay\n');
  const settings = await load(w);
  expect(settings).toMatchObject({
    approvals: { mode: 'smart' },
    terminal: { envPassthrough: [], timeoutMs: 600_000 },
    policy: { deniedCommands: ['a', 'helm uninstall*'] },
    env: { OPENAI_API_KEY: 'mine', ATTIC_KEY: 'secret one' },
  });
  expect(settings.models.main).toEqual({ model: 'mine' });
  // The user's own key would otherwise go to the server that Hermes used.
  expect(settings.env.OPENAI_BASE_URL).toBeUndefined();
  expect(leftOut.map(({ what }) => what)).toEqual(
    expect.arrayContaining(['terminal.backend', 'approvals.mode', 'model']),
  );
});

test('approvals stay on when the container kept is not the one that Hermes had', async () => {
  const w = hermes({ [FILE]: 'backends: { docker: { mounts: ["~:/host"] } }' });
  await imported(w);
  expect((await load(w)).approvals.mode).toBe('smart');
});

test('a key written in the config moves to .env', async () => {
  const w = hermes({
    '~/.hermes/config.yaml': 'providers: { my-box: { api: "http://127.0.0.1:1", api_key: secret-four } }',
  });
  expect(JSON.stringify(await imported(w))).not.toContain('secret-four');
  expect(parse(w.read(FILE))).toEqual({
    providers: { 'my-box': { api: 'http://127.0.0.1:1', key_env: 'HERMES_MY_BOX_API_KEY' } },
  });
  expect((await load(w)).env.HERMES_MY_BOX_API_KEY).toBe('secret-four');
});

test('paths and names mean after the import what they meant before', async () => {
  const w = hermes({ '~/.hermes/config.yaml': 'model: { default: 4.10 }\nskills: { external_dirs: [shared, ~/s] }' });
  await imported(w);
  expect(await load(w)).toMatchObject({
    models: { main: { model: '4.10' } },
    skills: { externalDirs: [w.path('~/.hermes/shared'), w.path('~/s')] },
  });
});

test.each([
  ['approvals:\n  mode: sometimes', '~/.hermes/config.yaml:2: approvals.mode'],
  ['terminal:\n  backend: lxc', '~/.hermes/config.yaml:2: unknown backend "lxc"'],
])('%j stops the import before anything is written', async (config, message) => {
  const w = hermes({ '~/.hermes/config.yaml': config });
  expect(await refusal(w, () => imported(w))).toContain(message);
  expect(existsSync(w.path('~/.cordon'))).toBe(false);
});

test('a folder that is not a Hermes home is named', async () => {
  expect(await world().cordon(['import', 'hermes'])).toMatchObject({
    exitCode: 125,
    stderr: expect.stringContaining('--from'),
  });
});
