import { expect, onTestFinished, test, vi } from 'vitest';
import { ModalApi } from '../../../backends/modal/api.ts';
import { readProfile } from '../../../backends/modal/profile.ts';
import { describeWith } from '../../support/needs.ts';
import { world } from '../../support/world.ts';
import { MACHINE_NEEDS } from '../shared/cloud/machine.ts';
import { modalLab } from './harness.ts';

const FILE = `[default]
token_id = "ak-default"
token_secret = "as-default"

[team]
token_id = "ak-team"
token_secret = "as-team"
environment = "dev"
active = true
`;

function profileOf(file, hostEnv = {}) {
  const { home } = world({ files: { '~/.modal.toml': file }, git: false });
  return readProfile({ owner: 'owner', hostHome: home, hostEnv });
}

test.each([
  { why: 'the active profile', file: FILE, id: 'ak-team' },
  { why: 'the default, when none is active', file: FILE.replace('true', 'false'), id: 'ak-default' },
  { why: 'a named profile', file: FILE, env: { MODAL_PROFILE: 'default' }, id: 'ak-default' },
  { why: 'a file saved on Windows', file: `\uFEFF${FILE.replaceAll('\n', '\r\n')}`, id: 'ak-team' },
  { why: 'variables first', file: FILE, env: { MODAL_TOKEN_ID: 'ak-env\n', MODAL_TOKEN_SECRET: 'as' }, id: 'ak-env' },
  { why: 'empty variables are unset', file: FILE, env: { MODAL_TOKEN_ID: '' }, id: 'ak-team' },
])('credentials: $why', async ({ file, env, id }) => {
  expect(await profileOf(file, env)).toMatchObject({ MODAL_TOKEN_ID: id });
});

test.each([
  {
    why: 'half a token',
    file: FILE,
    env: { MODAL_TOKEN_ID: 'ak' },
    error: /Set MODAL_TOKEN_ID and MODAL_TOKEN_SECRET/,
  },
  { why: 'an unknown profile', file: FILE, env: { MODAL_PROFILE: 'tem' }, error: /"tem".*are: default, team/ },
  { why: 'a broken file', file: FILE.replace('"as-team"', '"as-team'), error: /Cannot read .*\.modal\.toml, line 7/ },
])('credentials that are refused: $why', async ({ file, env, error }) => {
  const { code, message } = await profileOf(file, env).catch((caught) => caught);
  expect([code, message]).toEqual(['CONFIG', expect.stringMatching(error)]);
  expect(message).not.toContain('as-team');
});

test("the SDK gets Cordon's environment, and the process keeps its own", async () => {
  const { cloud, project } = await modalLab();
  onTestFinished(() => vi.unstubAllEnvs());
  vi.stubEnv('MODAL_ENVIRONMENT', 'not-ours');
  const { client } = await ModalApi.connect({ owner: 'owner', hostHome: project.home, hostEnv: cloud.env });
  expect(client.profile).toMatchObject({ serverUrl: cloud.url, tokenId: cloud.token.id, environment: undefined });
  expect(Object.keys(process.env).filter((name) => name.startsWith('MODAL_'))).toEqual(['MODAL_ENVIRONMENT']);
});

test.each([
  { backend: { disk: '10g' }, error: /disk.*no setting for the size of the disk/s },
  { backend: { keep: '2d' }, error: /keep.*30 days/s },
  { backend: { gpus: 1 }, error: /gpus.*such as T4/s },
  { backend: { image: 'node\nRUN id' }, error: /image.*expected an image/s },
  { config: { policy: { network: ['example.com:8443'] } }, error: /cannot enforce "example.com:8443"/ },
  { env: { MODAL_TOKEN_ID: '', MODAL_TOKEN_SECRET: '' }, error: /no credentials. Set MODAL_TOKEN_ID/ },
  { env: { MODAL_OAUTH_CLIENT_ID: 'oc-1' }, error: /settings cannot be used/ },
])('refused before any request: $error', async ({ error, ...settings }) => {
  const { cloud, open } = await modalLab(settings);
  await expect(open()).rejects.toThrow(error);
  expect(cloud.calls).toEqual([]);
});

test('a refused token is said so, once, and is not shown', async () => {
  const { cloud, project } = await modalLab({ env: { MODAL_TOKEN_SECRET: 'as-revoked' } });
  const { exitCode, stdout, stderr } = await project.cordon(['exec', 'true']);
  expect([exitCode, stdout]).toEqual([125, '']);
  expect(stderr).toMatch(/Modal refused the credentials: Token validation failed. Set MODAL_TOKEN_ID/);
  expect(stderr).not.toContain('as-revoked');
  expect(cloud.calls).toHaveLength(1);
});

describeWith(MACHINE_NEEDS, 'policy.network at Modal', () => {
  test.each([
    { network: 'open', sent: { access: 1 } },
    { network: 'none', sent: { access: 2 } },
    {
      network: ['*.example.com', '192.0.2.7'],
      sent: { access: 3, domains: ['*.example.com'], ranges: ['192.0.2.7/32'] },
    },
  ])('$network', async ({ network, sent }) => {
    const { cloud, open } = await modalLab({ config: { policy: { network } } });
    expect((await open()).info.enforced.network).toBe(network !== 'open');
    expect(cloud.running[0].definition.network).toMatchObject(sent);
  });
});
