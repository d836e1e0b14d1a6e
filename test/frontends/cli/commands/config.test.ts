import { existsSync } from 'node:fs';
import { expect, test } from 'vitest';
import { parse } from 'yaml';
import { changeConfig } from '../../../../src/config/change.ts';
import { parseKey, parseValue } from '../../../../src/config/keys.ts';
import { showSettings, valueOfKey } from '../../../../src/config/show.ts';
import { load, refusal } from '../../../config/support.ts';
import { ordinaryWorld } from '../../../support/ordinary-user.ts';
import { world } from '../../../support/world.ts';

const FILE = '~/.cordon/config.yaml';

test('set keeps comments, get prints the value, and unset restores the default', async () => {
  const w = world({ config: '# Mine.\napprovals:\n  mode: manual    # for now\n' });
  expect((await w.cordon(['config', 'set', 'approvals.mode', 'off'])).exitCode).toBe(0);
  expect(w.read(FILE)).toBe('# Mine.\napprovals:\n  mode: off    # for now\n');
  expect((await w.cordon(['config', 'get', 'approvals.mode'])).stdout).toBe('off\n');
  await w.cordon(['config', 'unset', 'approvals.mode']);
  const { stdout } = await w.cordon(['config', 'get', 'approvals.mode', '--json']);
  expect(JSON.parse(stdout)).toEqual({ key: 'approvals.mode', value: 'smart' });
  expect(await w.cordon(['config', 'get', 'timezone'])).toMatchObject({ exitCode: 1, stdout: '' });
});

test.each([
  ['terminal.backnd', 'docker', 'Did you mean "backend"?'],
  ['terminal.docker_image', 'a', 'Unknown key "docker_image" in terminal'],
  ['terminal.backend', 'dokcer', 'Did you mean "docker"?'],
  ['terminal.timeout', 'soon', 'expected seconds'],
  ['terminal.timeout', '0', '\nThe file was not changed.'],
  ['terminal.timeout.unit', 's', 'terminal.timeout has no keys'],
  ['terminal.ports', '[1', 'not valid YAML'],
  ['policy.extends', 'none.yaml', 'does not exist'],
])('set %s %s is refused, and writes nothing', async (key, value, message) => {
  const w = world({ config: '# Mine.\n' });
  const options = { env: { ...w.env, CORDON_BACKEND: 'local' }, cwd: w.workspace };
  expect(await refusal(w, () => changeConfig(options, parseKey(key), parseValue(value)))).toContain(message);
  expect(w.read(FILE)).toBe('# Mine.\n');
});

test('set asks the driver and the policy too, and lets a backend be built key by key', async () => {
  const w = world();
  const set = (key, value) => w.cordon(['config', 'set', key, value]);
  expect(await set('backends.box.type', 'ssh')).toMatchObject({
    exitCode: 0,
    stderr: expect.stringContaining('host is missing'),
  });
  expect(await set('backends.box.hots', 'a')).toMatchObject({
    exitCode: 125,
    stderr: expect.stringContaining('Did you mean "host"?'),
  });
  expect((await set('policy.rules', '[{id: half}]')).exitCode).toBe(125);
  expect(parse(w.read(FILE))).toEqual({ backends: { box: { type: 'ssh' } } });
});

test('keys and values as they are typed', () => {
  expect(parseKey('prices."gpt-4.1".input')).toEqual(['prices', 'gpt-4.1', 'input']);
  expect(parseKey('backends.docker.env.TZ')).toEqual(['backends', 'docker', 'env', 'TZ']);
  const values = ['22', '4.10', 'true', '[A, B]', '*.pem', 'a: b # c', ''];
  expect(values.map(parseValue)).toEqual([22, '4.10', true, ['A', 'B'], '*.pem', 'a: b # c', '']);
});

test('set creates a profile, and from several processes at once loses nothing', async () => {
  const w = world();
  const names = ['a', 'b', 'c', 'd'];
  const runs = await Promise.all(
    names.map((name) => w.cordon(['-p', 'work', 'config', 'set', `workers.${name}.env`, '[K]'])),
  );
  expect(runs.map((run) => run.exitCode)).toEqual([0, 0, 0, 0]);
  expect(Object.keys(parse(w.read('~/.cordon/profiles/work/config.yaml')).workers).sort()).toEqual(names);
  expect(existsSync(w.path(FILE))).toBe(false);
});

test('a read-only config stays as it is, and an unreadable one is never taken for none', async () => {
  const w = ordinaryWorld({ config: '# Managed.\n' });
  await w.run('chmod', ['444', w.path(FILE)]);
  expect(await w.cordon(['config', 'set', 'audit.trace', 'true'])).toMatchObject({
    exitCode: 125,
    stderr: expect.stringContaining('read-only'),
  });
  expect(w.read(FILE)).toBe('# Managed.\n');
  await w.run('chmod', ['000', w.path(FILE)]);
  expect(await w.cordon(['config', 'show'])).toMatchObject({
    exitCode: 125,
    stderr: expect.stringContaining('permission denied'),
  });
});

const WITH_SECRETS = `
backends:
  docker: { env: { TZ: UTC, DB_PASSWORD: secret-one, URL: "pg://u:secret-two@db/x", OTHER: "x\${MY_TOKEN}" } }
  box: { type: ssh, key: ~/.ssh/ci }
model: { default: m, api_key: secret-three }
providers:
  lan: { api: "http://127.0.0.1:1", key_env: LAN_KEY, extra_headers: { X-Who: secret-four } }
agent: { token_budget: 500 }
tools: { disabled: { cron: [terminal] } }
policy: { extends: strict, write: { deny: [a] } }
`;

test('show hides secrets and nothing else', async () => {
  const w = world({ config: WITH_SECRETS, env: { MY_TOKEN: 'secret-five-9x' } });
  const { stdout } = await w.cordon(['config', 'show']);
  expect(stdout).not.toContain('secret-');
  expect(parse(stdout)).toMatchObject({
    backends: { docker: { env: { TZ: 'UTC' } }, box: { key: '~/.ssh/ci' } },
    model: { api_key: '[hidden]' },
    providers: { lan: { key_env: 'LAN_KEY' } },
    agent: { token_budget: 500 },
  });
});

test('what show prints is a config that means the same', async () => {
  const w = world({ config: WITH_SECRETS, env: { MY_TOKEN: 'x' } });
  const shown = showSettings(await load(w));
  expect(valueOfKey(shown, ['providers', 'lan', 'base_url'])).toBe('http://127.0.0.1:1');
  w.configure(shown);
  expect(showSettings(await load(w))).toEqual(shown);
});
