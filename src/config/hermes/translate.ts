import type { Environment } from '../../base/environment.ts';
import { CordonError } from '../../base/errors.ts';
import { isSlipFor } from '../nearest.ts';
import { isMapping, leafPaths, mapLeaves, unique, valueAt, withValue } from '../plain.ts';
import { expandText, variablesIn } from '../variables.ts';
import { listOf, translateAllowlist } from './allowlist.ts';
import { HERMES_TERMINAL_KEYS } from './detect.ts';
import type { Credentials } from './model-choice.ts';
import { translateModels } from './models.ts';
import { isApiKey, PROVIDERS } from './providers.ts';
import { translateTerminal } from './terminal.ts';
import { isUnset, Translation } from './translation.ts';

const MAX_VALUES = 5000;

/** Keys that mean the same to both, and Cordon's own, which a user may add to a Hermes file. */
const UNCHANGED = [
  ...['approvals.mode', 'agent.token_budget', 'skills.external_dirs'],
  ...['memory.memory_enabled', 'memory.user_profile_enabled', 'memory.memory_char_limit', 'memory.user_char_limit'],
  ...['terminal.idle', 'terminal.credentials', 'terminal.ports', 'tools.disabled', 'timezone'],
  ...['gateway.telegram.token_env', 'gateway.telegram.allowed_users', 'gateway.telegram.api_root'],
  ...['policy', 'audit', 'jobs', 'prices', 'workers'],
];

const TOOLSETS: Record<string, string[]> = {
  terminal: ['terminal', 'process'],
  file: ['read_file', 'write_file', 'patch', 'search_files'],
  skills: ['skills_list', 'skill_view', 'skill_manage'],
  memory: ['memory'],
  session_search: ['session_search'],
  cronjob: ['cronjob'],
};

const SERVICE_VARIABLE =
  /^((OPENAI|ANTHROPIC|OPENROUTER|GEMINI|DEEPSEEK|MISTRAL|XAI|GROQ|CEREBRAS|TOGETHER|FIREWORKS|VLLM|LLAMA)_API_KEY|(OPENAI|ANTHROPIC)_BASE_URL|HF_TOKEN|MODAL_TOKEN_(ID|SECRET)|DAYTONA_(API_KEY|API_URL|TARGET)|VERCEL_(TOKEN|TEAM_ID|PROJECT_ID))$/;

/** The `terminal` key that a `TERMINAL_…` variable sets, if any. */
export function terminalKeyOf(variable: string): string | undefined {
  const key = variable === 'TERMINAL_ENV' ? 'backend' : /^TERMINAL_(\w+)$/.exec(variable)?.[1]?.toLowerCase();
  return key && (HERMES_TERMINAL_KEYS.test(key) || /^(backend|timeout|env_passthrough)$/.test(key)) ? key : undefined;
}

function withTerminalVariables(hermes: unknown, env: Environment): unknown {
  let merged = hermes;
  for (const [variable, text] of Object.entries(env)) {
    const key = terminalKeyOf(variable);
    if (!key || !text || !isUnset(valueAt(hermes, ['terminal', key]))) continue;
    let value: unknown = text;
    try {
      value = JSON.parse(text);
    } catch {
      // Only lists, maps and numbers are JSON there.
    }
    merged = withValue(merged, ['terminal', key], value);
  }
  return merged;
}

/** Cordon reads `?` and `[a-z]` as text, so a deny that kept them would stop matching. `*` denies at least as much. */
function withOnlyStars(pattern: unknown): unknown {
  return typeof pattern === 'string' ? pattern.replace(/\?|\[[^[\]]+\]/g, '*') : pattern;
}

function translateToolsets(translation: Translation): void {
  const toolsets = [listOf(translation.take('agent.disabled_toolsets')) ?? []].flat();
  const tools = toolsets.flatMap((toolset) => valueAt(TOOLSETS, [String(toolset)]) ?? []);
  const own = translation.peek('tools.disabled') ?? [];
  if (Array.isArray(own)) translation.put('tools.disabled', unique([...own, ...tools]), 'agent.disabled_toolsets');
}

/** Hands on a slip such as `backnd`, so that it is refused: left unused, it would run commands on the host. */
function keepSlips(translation: Translation): void {
  for (const [section, keys] of Object.entries({ terminal: ['backend'], approvals: ['mode', 'deny'] })) {
    for (const [key = ''] of leafPaths(translation.peek(section))) {
      if (!keys.includes(key) && keys.some((name) => isSlipFor(key, name))) translation.copy([section, key]);
    }
  }
}

/** `env` is what Hermes would see. `${NAME}` stays as written wherever Cordon expands it too. */
export function translateHermes(
  hermes: unknown,
  env: Environment,
  path: string,
  credentials: Credentials = { sources: [env] },
): Translation {
  let values = 0;
  mapLeaves(hermes, () => values++);
  if (values > MAX_VALUES) {
    throw new CordonError('CONFIG', `${path} holds more than ${MAX_VALUES} values, the limit for a Hermes config.`);
  }
  if (!isMapping(hermes)) throw new CordonError('CONFIG', `${path} holds no keys. Check that it is the right file.`);
  const translation = new Translation(withTerminalVariables(hermes, env));
  const expand = (text: string): string => expandText(text, env);
  translation.take('_config_version');
  translateTerminal(translation, expand);
  for (const key of UNCHANGED) translation.copy(key);
  for (const key of ['approvals.timeout', 'agent.max_turns']) translation.copyLimit(key);
  translation.copy('approvals.deny', 'approvals.deny', (written) => mapLeaves(listOf(written), withOnlyStars));
  translateAllowlist(translation);
  translateModels(translation, credentials);
  translateToolsets(translation);
  keepSlips(translation);
  for (const keyPath of leafPaths(translation.peek('backends'), ['backends'])) translation.copy(keyPath);

  const roots = (env.HERMES_WRITE_SAFE_ROOT ?? '').split(':').filter((root) => root.trim());
  if (roots.length > 0) {
    translation.put('policy.write.safe_roots', roots, 'policy');
    translation.put('policy.write.outside', 'deny', 'policy');
  }
  const expandLeaf = (leaf: unknown): unknown => (typeof leaf === 'string' ? expand(leaf) : leaf);
  for (const section of ['terminal', 'approvals', 'command_allowlist']) {
    if (section in translation.config) translation.config[section] = mapLeaves(translation.config[section], expandLeaf);
  }
  return translation;
}

/** Of Hermes's `.env`, the variables that Cordon has a use for with this config. */
export function usefulVariables(dotenv: Record<string, string>, config: unknown): Record<string, string> {
  const named = new Set<string>();
  mapLeaves(isMapping(config) ? config : {}, (leaf, keyPath) => {
    const namesVariable = keyPath.includes('env_passthrough') || /^(key|token)_env$/.test(String(keyPath.at(-1)));
    for (const name of namesVariable ? [String(leaf)] : variablesIn(String(leaf))) named.add(name);
  });
  const useful = Object.fromEntries(
    Object.entries(dotenv).filter(([name, value]) => value !== '' && (named.has(name) || SERVICE_VARIABLE.test(name))),
  );
  for (const { keys = [], preset } of PROVIDERS) {
    for (const name of keys) {
      const key = dotenv[name];
      if (!isApiKey(key)) continue;
      useful[name] = key;
      // So that choosing this provider later finds it.
      if (preset?.keyEnv) useful[preset.keyEnv] ??= key;
    }
  }
  return useful;
}
