import { dirname } from 'node:path';
import type { Environment } from '../base/environment.ts';
import { isHermesConfig } from './hermes/detect.ts';
import { valueAt } from './plain.ts';
import { followExtends, type PolicyChain } from './policy-files.ts';
import { type Config, configSchemaFor } from './schema.ts';
import type { ConfigText, readTextFile } from './text-file.ts';
import { type ValueOrigin, validate } from './validate.ts';
import { expandVariables } from './variables.ts';
import { parseYaml } from './yaml-document.ts';

/** One config, checked, with the policy files that it extends. `files` starts with its own, if it has one. */
export type ConfigSource = ValueOrigin &
  PolicyChain & {
    config: Config;
    baseDir: string;
    notices: string[];
    /** Keys from the `.env` beside a Hermes config. */
    env?: Record<string, string>;
  };

type Surroundings = {
  env: Environment;
  hostHome: string;
  /** Whether the `.env` beside a Hermes config may be read. */
  withHermesEnv?: boolean;
  /** Reads the policy files that it extends. */
  read?: typeof readTextFile;
};

/** A config's data before it is checked. */
type Draft = ValueOrigin & { value: unknown; notices?: string[]; env?: Record<string, string> };

export function checkedSource(
  draft: Draft,
  name: string,
  baseDir: string,
  { env, hostHome, read }: Surroundings,
): ConfigSource {
  const expanded = expandVariables(draft.value, { ...draft.env, ...env }, draft.locate);
  const config = validate(configSchemaFor(expanded.value), expanded.value, draft);
  // Any other empty key passes in silence, but this one decides where commands run.
  const backendKey = ['terminal', 'backend'];
  const isBlank = valueAt(draft.value, backendKey) === null;
  const blank = isBlank ? [`${draft.locate(backendKey)}: terminal.backend is empty, so it chooses nothing.`] : [];
  const extendsAt = draft.locate(['policy', 'extends']);
  return {
    ...followExtends({ policy: config.policy ?? {}, source: name, baseDir, extendsAt }, hostHome, read),
    config,
    baseDir,
    locate: draft.locate,
    textAt: draft.textAt,
    env: draft.env,
    notices: [...(draft.notices ?? []), ...expanded.notices, ...blank],
  };
}

export async function fileSource(file: ConfigText, surroundings: Surroundings): Promise<ConfigSource> {
  const yaml = parseYaml(file);
  const draft = isHermesConfig(yaml.value)
    ? (await import('./hermes/draft.ts')).hermesDraft(file.path, yaml, surroundings)
    : yaml;
  const source = checkedSource(draft, file.path, dirname(file.path), surroundings);
  return { ...source, files: [file, ...source.files] };
}

export function inlineSource(value: unknown, baseDir: string, surroundings: Surroundings): ConfigSource {
  const name = 'the `config` option';
  return checkedSource({ value, locate: () => name }, name, baseDir, surroundings);
}
