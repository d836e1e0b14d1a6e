// The model providers that are built into Hermes Agent, as its hermes_cli/auth.py and plugins/model-providers name them.

export type HermesProvider = {
  id: string;
  aliases?: string[];
  /** Its address as Hermes writes it. */
  url?: string;
  /** The variables that may hold its key, first choice first. */
  keys?: string[];
  urlEnv?: string;
  /** Cordon's own name for it, and the variable in which Cordon looks for the key. */
  preset?: { name: string; keyEnv?: string };
  keyOptional?: boolean;
  /** Hermes uses it only when the config names it. */
  neverGuessed?: boolean;
  /** Its models' names start with their maker's, as in `anthropic/…`. */
  namesMakers?: boolean;
};

const withKey = (id: string, url: string, prefix: string, aliases: string[] = []): HermesProvider => ({
  id,
  aliases,
  url,
  keys: [`${prefix}_API_KEY`],
  urlEnv: `${prefix}_BASE_URL`,
});

const asPreset = (provider: HermesProvider, name = provider.id): HermesProvider => ({
  ...provider,
  preset: { name, keyEnv: provider.keys?.[0] },
});

/** In the order in which `provider: auto` looks for a key. */
export const PROVIDERS: readonly HermesProvider[] = [
  { ...asPreset(withKey('openrouter', 'https://openrouter.ai/api/v1', 'OPENROUTER', ['or'])), namesMakers: true },
  // Cordon reads OPENAI_BASE_URL and ANTHROPIC_BASE_URL itself.
  asPreset({ id: 'openai-api', url: 'https://api.openai.com/v1', keys: ['OPENAI_API_KEY'] }, 'openai'),
  {
    ...withKey('gemini', 'https://generativelanguage.googleapis.com/v1beta', 'GEMINI'),
    aliases: ['google', 'google-gemini', 'google-ai-studio'],
    keys: ['GOOGLE_API_KEY', 'GEMINI_API_KEY'],
    preset: { name: 'gemini', keyEnv: 'GEMINI_API_KEY' },
  },
  {
    ...withKey('zai', 'https://api.z.ai/api/paas/v4', 'GLM', ['glm', 'z-ai', 'z.ai', 'zhipu']),
    keys: ['GLM_API_KEY', 'ZAI_API_KEY', 'Z_AI_API_KEY'],
  },
  {
    ...withKey('kimi-coding', 'https://api.moonshot.ai/v1', 'KIMI', ['kimi', 'kimi-for-coding', 'moonshot']),
    keys: ['KIMI_API_KEY', 'KIMI_CODING_API_KEY'],
  },
  {
    id: 'kimi-coding-cn',
    aliases: ['kimi-cn', 'moonshot-cn'],
    url: 'https://api.moonshot.cn/v1',
    keys: ['KIMI_CN_API_KEY'],
  },
  withKey('stepfun', 'https://api.stepfun.ai/step_plan/v1', 'STEPFUN', ['step', 'stepfun-coding-plan']),
  { ...withKey('arcee', 'https://api.arcee.ai/api/v1', 'ARCEE', ['arcee-ai', 'arceeai']), keys: ['ARCEEAI_API_KEY'] },
  withKey('gmi', 'https://api.gmi-serving.com/v1', 'GMI', ['gmi-cloud', 'gmicloud']),
  withKey('actual', 'https://api.actual.inc/v1', 'ACTUAL', ['actual-computer', 'actualcomputer', 'aci']),
  withKey('minimax', 'https://api.minimax.io/anthropic', 'MINIMAX', ['mini-max']),
  asPreset({
    id: 'anthropic',
    aliases: ['claude', 'claude-code', 'claude-oauth'],
    url: 'https://api.anthropic.com',
    keys: ['ANTHROPIC_API_KEY', 'ANTHROPIC_TOKEN'],
  }),
  {
    ...withKey('alibaba', 'https://dashscope-intl.aliyuncs.com/compatible-mode/v1', 'DASHSCOPE'),
    aliases: ['dashscope', 'alibaba-cloud', 'qwen-dashscope'],
  },
  {
    ...withKey('alibaba-coding-plan', 'https://coding-intl.dashscope.aliyuncs.com/v1', 'ALIBABA_CODING_PLAN'),
    aliases: ['alibaba-coding', 'dashscope-coding'],
    keys: ['ALIBABA_CODING_PLAN_API_KEY', 'DASHSCOPE_API_KEY'],
  },
  withKey('minimax-cn', 'https://api.minimaxi.com/anthropic', 'MINIMAX_CN', ['minimax-china']),
  asPreset(withKey('deepseek', 'https://api.deepseek.com/v1', 'DEEPSEEK', ['deepseek-chat'])),
  asPreset(withKey('xai', 'https://api.x.ai/v1', 'XAI', ['x-ai', 'x.ai', 'grok'])),
  { ...withKey('nvidia', 'https://integrate.api.nvidia.com/v1', 'NVIDIA', ['nvidia-nim']), namesMakers: true },
  {
    ...withKey('ai-gateway', 'https://ai-gateway.vercel.sh/v1', 'AI_GATEWAY'),
    aliases: ['aigateway', 'vercel', 'vercel-ai-gateway'],
    namesMakers: true,
  },
  withKey('opencode-zen', 'https://opencode.ai/zen/v1', 'OPENCODE_ZEN', ['opencode', 'zen']),
  withKey('opencode-go', 'https://opencode.ai/zen/go/v1', 'OPENCODE_GO', ['go', 'opencode-go-sub']),
  { id: 'opencode-free', aliases: ['free'], url: 'https://opencode.ai/zen/v1', keyOptional: true },
  {
    ...withKey('kilocode', 'https://api.kilo.ai/api/gateway', 'KILOCODE', ['kilo', 'kilo-code', 'kilo-gateway']),
    namesMakers: true,
  },
  asPreset({
    ...withKey('huggingface', 'https://router.huggingface.co/v1', 'HF', ['hf', 'hugging-face', 'huggingface-hub']),
    keys: ['HF_TOKEN'],
  }),
  withKey('xiaomi', 'https://api.xiaomimimo.com/v1', 'XIAOMI', ['mimo', 'xiaomi-mimo']),
  {
    ...withKey('tencent-tokenhub', 'https://tokenhub.tencentmaas.com/v1', 'TOKENHUB'),
    aliases: ['tencent', 'tokenhub', 'tencent-cloud', 'tencentmaas'],
  },
  {
    ...withKey('tencent-tokenplan', 'https://api.lkeap.cloud.tencent.com/plan/anthropic', 'TOKENPLAN'),
    aliases: ['tokenplan', 'tencent-lkeap'],
  },
  withKey('ollama-cloud', 'https://ollama.com/v1', 'OLLAMA'),
  {
    id: 'azure-foundry',
    aliases: ['azure', 'azure-ai', 'azure-ai-foundry'],
    keys: ['AZURE_FOUNDRY_API_KEY'],
    urlEnv: 'AZURE_FOUNDRY_BASE_URL',
  },
  withKey('deepinfra', 'https://api.deepinfra.com/v1/openai', 'DEEPINFRA', ['deep-infra', 'deepinfra-ai']),
  asPreset({
    id: 'fireworks',
    aliases: ['fireworks-ai', 'fw'],
    url: 'https://api.fireworks.ai/inference/v1',
    keys: ['FIREWORKS_API_KEY'],
  }),
  withKey('novita', 'https://api.novita.ai/openai/v1', 'NOVITA', ['novita-ai', 'novitaai']),
  withKey('upstage', 'https://api.upstage.ai/v1', 'UPSTAGE', ['solar']),
  {
    ...withKey('nous', 'https://inference-api.nousresearch.com/v1', 'NOUS', ['nous-portal', 'nousresearch']),
    urlEnv: 'NOUS_INFERENCE_BASE_URL',
    namesMakers: true,
  },
  {
    ...withKey('lmstudio', 'http://127.0.0.1:1234/v1', 'LM', ['lm-studio']),
    preset: { name: 'lmstudio' },
    keyOptional: true,
    neverGuessed: true,
  },
];

/** Those that take no API key, by every name: what Hermes uses, and the nearest thing that Cordon can. */
const UNUSABLE: readonly (readonly [names: string[], uses: string, instead: string])[] = [
  [['openai-codex', 'codex'], 'your ChatGPT sign-in', 'an OpenAI API key'],
  [['xai-oauth', 'x-ai-oauth', 'grok-oauth', 'xai-grok-oauth'], 'your Grok sign-in', 'an xAI API key'],
  [['qwen-oauth', 'qwen', 'qwen-portal', 'qwen-cli'], 'your Qwen sign-in', 'a DashScope API key'],
  [
    ['minimax-oauth', 'minimax-portal', 'minimax-global', 'minimax-oauth-io'],
    'your MiniMax sign-in',
    'a MiniMax API key',
  ],
  [['copilot', 'github', 'github-copilot', 'github-models', 'github-model'], 'your GitHub sign-in', 'an API key'],
  [['copilot-acp', 'github-copilot-acp', 'copilot-acp-agent'], "GitHub Copilot's own program", 'an API key'],
  [['bedrock', 'aws', 'aws-bedrock', 'amazon', 'amazon-bedrock'], 'your AWS credentials', 'an API key'],
  [['vertex', 'google-vertex', 'vertex-ai', 'gcp-vertex'], 'your Google Cloud credentials', 'a Gemini API key'],
  [['moa'], 'a mixture of models', 'one model'],
];

const plainName = (name: string): string => name.trim().toLowerCase().replaceAll('_', '-');

export const providerNamed = (name: string): HermesProvider | undefined =>
  PROVIDERS.find(({ id, aliases = [] }) => [id, ...aliases].includes(plainName(name)));

/** Why Cordon cannot use this provider, if it is such a one. */
export function whyUnusable(name: string): string | undefined {
  const [, uses, instead] = UNUSABLE.find(([names]) => names.includes(plainName(name))) ?? [];
  return uses && `its provider, ${name}, uses ${uses}, which Cordon cannot. Run \`cordon setup\` with ${instead}`;
}

/** Neither what an example file leaves in place of a key, nor the token of a Claude subscription. */
export const isApiKey = (value: string | undefined): value is string =>
  !/^(.{0,3}|changeme|your[-_]api[-_]key(_here)?|placeholder|example|dummy|null|none|sk-ant-oat.*)$/i.test(
    value?.trim() ?? '',
  );
