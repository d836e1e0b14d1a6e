import { expect, test } from 'vitest';
import { stringify } from 'yaml';
import { PROVIDERS } from '../../../src/config/hermes/providers.ts';
import { findLocations } from '../../../src/config/locations.ts';
import { planHermesImport } from '../../../src/frontends/import/hermes.ts';
import { resolveEndpoint } from '../../../src/model/endpoint.ts';
import { PRESETS } from '../../../src/model/presets.ts';
import { modelServer } from '../../support/model-server.ts';
import { world } from '../../support/world.ts';
import { load } from '../support.ts';

const KEY = 'dummy-key-1';
const GEMINI = 'https://generativelanguage.googleapis.com/v1beta';
const OPENROUTER = 'https://openrouter.ai/api/v1';
const ZAI_CODING = 'https://api.z.ai/api/coding/paas/v4';

function hermes(config, dotenv = '', files = {}) {
  const text = stringify({ _config_version: 50, ...config });
  return world({ git: false, files: { '~/.hermes/config.yaml': text, '~/.hermes/.env': dotenv, ...files } });
}

async function imported(w, shell = {}) {
  const plan = await planHermesImport(
    w.path('~/.hermes'),
    findLocations({ env: { ...w.env, ...shell }, cwd: w.workspace }),
  );
  await plan.apply();
  expect(JSON.stringify(plan)).not.toContain(KEY);
  return plan;
}

async function endpointOf(w, options = {}, role = 'main') {
  const { models, env } = await load(w, options);
  const { url, model, key, transport } = resolveEndpoint(role, models, env);
  return { url: url.href.replace(/\/$/, ''), model, key, transport };
}

// biome-ignore format: a table
test.each([
  [{ provider: 'nous', default: 'claude-opus-4.6' }, 'NOUS_API_KEY', 'https://inference-api.nousresearch.com/v1', 'anthropic/claude-opus-4.6'],
  [{ provider: 'zai', default: 'zai/glm-5' }, 'ZAI_API_KEY', 'https://api.z.ai/api/paas/v4', 'glm-5'],
  [{ provider: 'Z.AI', default: 'glm-5', base_url: `${ZAI_CODING}/` }, 'GLM_API_KEY', ZAI_CODING, 'glm-5'],
  [{ provider: 'glm', default: 'glm-5' }, `GLM_BASE_URL=${ZAI_CODING}\nGLM_API_KEY`, ZAI_CODING, 'glm-5'],
  [{ provider: 'zai', default: 'glm-5', base_url: OPENROUTER }, 'GLM_API_KEY', 'https://api.z.ai/api/paas/v4', 'glm-5'],
  [{ provider: 'opencode-go', default: 'opencode-go/kimi-k2.5' }, 'OPENCODE_GO_API_KEY', 'https://opencode.ai/zen/go/v1', 'kimi-k2.5'],
  [{ provider: 'go', default: 'minimax-m2.7', api_mode: 'chat_completions' }, 'OPENCODE_GO_API_KEY', 'https://opencode.ai/zen/go/v1', 'minimax-m2.7', 'anthropic_messages'],
  [{ provider: 'opencode', default: 'gpt-5.4' }, 'OPENCODE_ZEN_API_KEY', 'https://opencode.ai/zen/v1', 'gpt-5.4', 'responses'],
  [{ provider: 'gemini', default: 'gemini-3-pro', base_url: GEMINI }, 'GOOGLE_API_KEY', `${GEMINI}/openai`, 'gemini-3-pro'],
  [{ provider: 'google', name: 'gemini-3-pro' }, 'GOOGLE_API_KEY=your_api_key_here\nGEMINI_API_KEY', `${GEMINI}/openai`, 'gemini-3-pro'],
  ['google/gemini-3-pro', 'GOOGLE_API_KEY', `${GEMINI}/openai`, 'gemini-3-pro'],
  [{ provider: 'auto', default: 'gemini-3-pro', base_url: OPENROUTER }, 'GOOGLE_API_KEY', `${GEMINI}/openai`, 'gemini-3-pro'],
  [{ provider: 'auto', default: 'x/y', base_url: OPENROUTER }, 'GOOGLE_API_KEY=other\nOPENROUTER_API_KEY', OPENROUTER, 'x/y'],
  ['anthropic/claude-opus-4.6', 'ANTHROPIC_TOKEN', 'https://api.anthropic.com', 'claude-opus-4-6', 'anthropic_messages'],
  [{ provider: 'minimax_cn', default: 'MiniMax-M2.7' }, 'MINIMAX_CN_API_KEY', 'https://api.minimaxi.com/anthropic', 'MiniMax-M2.7', 'anthropic_messages'],
  [{ provider: 'anthropic', default: 'm', base_url: 'http://127.0.0.1:7/v1' }, 'ANTHROPIC_API_KEY', 'https://api.anthropic.com', 'm', 'anthropic_messages'],
  [{ provider: 'custom', default: 'glm-5', base_url: ZAI_CODING }, 'GLM_API_KEY', ZAI_CODING, 'glm-5'],
  [{ provider: 'nvidia', default: 'nvidia/nemotron' }, 'NVIDIA_API_KEY', 'https://integrate.api.nvidia.com/v1', 'nvidia/nemotron'],
  [{ provider: 'lm-studio', default: 'm', api_base: 'http://127.0.0.1:7/v1' }, 'LM_API_KEY', 'http://127.0.0.1:7/v1', 'm'],
])('%j with %j reaches what Hermes did, imported or not', async (model, variable, url, name, transport = 'chat_completions') => {
  const w = hermes({ model }, `${variable}=${KEY}\n`);
  const expected = { url, model: name, key: KEY, transport };
  expect(await endpointOf(w, { configFile: '~/.hermes/config.yaml' })).toEqual(expected);
  expect((await imported(w)).warnings.join()).not.toContain('cannot');
  expect(await endpointOf(w)).toEqual(expected);
  expect((await imported(w)).carried).toEqual([]);
});

test("what the table says of Cordon's own providers is true", () => {
  for (const { preset, url } of PROVIDERS.filter((provider) => provider.preset)) {
    expect(PRESETS[preset.name].keyEnv).toBe(preset.keyEnv);
    expect(PRESETS[preset.name].baseUrl.replace(/\/openai$/, '')).toBe(url);
  }
});

test('the first run after an import sends the key to the provider', async () => {
  const server = await modelServer(() => 'ready', { key: KEY });
  const w = hermes(
    { model: { provider: 'zai', default: 'scripted' } },
    `ZAI_API_KEY=${KEY}\nGLM_BASE_URL=${server.url}\n`,
  );
  await imported(w);
  expect(await w.cordon(['run', 'say ready'])).toMatchObject({ exitCode: 0, stdout: expect.stringContaining('ready') });
});

test.each([
  [
    { provider: 'openai-codex', base_url: 'https://chatgpt.com/backend-api/codex' },
    {},
    /ChatGPT sign-in.*cordon setup/,
  ],
  [{ provider: 'auto' }, { active_provider: 'openai-codex' }, /ChatGPT sign-in/],
  [{ provider: 'aws', api_mode: 'bedrock_converse' }, {}, /AWS credentials/],
  [{ provider: 'azure' }, {}, /no address/],
])('%j is left out, with the reason, and the rest comes', async (model, auth, reason) => {
  const w = hermes({ model: { default: 'm', ...model }, timezone: 'UTC' }, '', {
    '~/.hermes/auth.json': JSON.stringify(auth),
  });
  const { warnings, carried } = await imported(w);
  expect(warnings).toEqual([expect.stringMatching(reason)]);
  expect(carried).toEqual(['timezone: "UTC"']);
});

test.each([
  ['nous', '', /Nous Portal sign-in.*cannot be used yet.*NOUS_API_KEY is not set/],
  ['claude', 'ANTHROPIC_TOKEN=sk-ant-oat01-dummy', /subscription.*ANTHROPIC_API_KEY is not set/],
  ['opencode-go', '', /cannot be used yet.*OPENCODE_GO_API_KEY is not set/],
  ['a-plugin', '', /cannot be used yet.*Unknown model provider "a-plugin"/],
])('with %s, the import says what the first run would', async (provider, dotenv, warning) => {
  const w = hermes({ model: { provider, default: 'm' } }, dotenv);
  expect((await imported(w)).warnings.join(' ')).toMatch(warning);
});

test("auth.json gives an added key and Z.AI's address, and no sign-in", async () => {
  const auth = {
    providers: { zai: { detected_endpoint: { base_url: ZAI_CODING } } },
    credential_pool: {
      zai: [{ auth_type: 'api_key', source: 'manual', access_token: KEY }],
      nous: [{ auth_type: 'oauth', source: 'manual:device_code', access_token: 'dummy-sign-in' }],
    },
  };
  const w = hermes({ provider: 'zai', model: 'glm-5' }, '', { '~/.hermes/auth.json': `\ufeff${JSON.stringify(auth)}` });
  expect((await imported(w)).warnings).toEqual([]);
  expect(await endpointOf(w)).toMatchObject({ url: ZAI_CODING, key: KEY, model: 'glm-5' });
  expect(w.read('~/.cordon/.env')).not.toContain('dummy-sign-in');
});

test('a damaged auth.json is named, not quoted', async () => {
  const w = hermes({}, '', { '~/.hermes/auth.json': `{"key": ${KEY}` });
  expect((await imported(w)).warnings).toEqual([expect.stringContaining('auth.json cannot be read')]);
});

test("the user's own key does not go to Hermes's address", async () => {
  const model = { provider: 'deepseek', default: 'm', base_url: 'http://127.0.0.1:7/v1' };
  const w = hermes({ model }, `DEEPSEEK_API_KEY=${KEY}`, { '~/.cordon/.env': 'DEEPSEEK_API_KEY=my-own' });
  await imported(w);
  expect(await endpointOf(w)).toMatchObject({ url: model.base_url, key: KEY });
});

test('a key that only the shell has is named and not copied, and an auxiliary model keeps its own provider', async () => {
  const config = {
    model: { provider: 'kimi', default: 'k2' },
    auxiliary: { approval: { provider: 'google', model: 'g' } },
  };
  const w = hermes(config, 'GOOGLE_API_KEY=dummy-google');
  const env = { KIMI_CODING_API_KEY: `sk-kimi-${KEY}` };
  await imported(w, env);
  expect(w.read('~/.cordon/.env')).not.toContain(KEY);
  expect(await endpointOf(w, { env })).toMatchObject({
    url: 'https://api.kimi.com/coding',
    transport: 'anthropic_messages',
  });
  expect(await endpointOf(w, { env }, 'approval')).toMatchObject({ url: `${GEMINI}/openai`, key: 'dummy-google' });
});

test("an auxiliary model of the main model's provider runs at its address", async () => {
  const model = { provider: 'zai', default: 'glm-5', base_url: ZAI_CODING };
  const w = hermes({ model, auxiliary: { compression: { provider: 'glm', model: 'small' } } }, `GLM_API_KEY=${KEY}`);
  await imported(w);
  expect(await endpointOf(w, {}, 'compression')).toMatchObject({ url: ZAI_CODING, key: KEY, model: 'small' });
});
