import type { Environment } from '../base/environment.ts';
import type { OtlpSettings } from './settings.ts';
import type { ConfigSource } from './source.ts';
import { expandText, variablesIn } from './variables.ts';

type Resolved = { otlp?: OtlpSettings; variables: string[]; notices: string[] };

/**
 * One file gives the whole section, so that its headers never go to another file's address. `variables` are those that
 * the headers use, which commands must not inherit.
 */
export function resolveOtlp(sources: readonly ConfigSource[], env: Environment): Resolved {
  const source = sources.findLast(({ config }) => config.audit?.otlp);
  const section = source?.config.audit?.otlp;
  if (!source || !section) return { variables: [], notices: [] };
  const written = Object.entries(section.headers ?? {});
  const variables = written.flatMap(([, value]) => variablesIn(value));
  const headers = Object.fromEntries(written.map(([name, value]) => [name, expandText(value, env).trim()]));
  const where = source.locate(['audit', 'otlp', 'headers']);
  return {
    otlp: { url: section.url, required: section.required ?? false, headers },
    variables,
    notices: variables
      .filter((name) => env[name] === undefined)
      .map((name) => `${where}: audit.otlp.headers uses \${${name}}, which is not set.`),
  };
}
