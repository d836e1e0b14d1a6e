import { dirname } from 'node:path';
import type { Environment } from '../../base/environment.ts';
import type { KeyPath } from '../plain.ts';
import type { YamlDocument } from '../yaml-document.ts';
import { type HermesKeys, readHermesKeys } from './auth.ts';
import { translateHermes, usefulVariables } from './translate.ts';

const MAX_LISTED = 40;

/** A Hermes config as the Cordon config that it amounts to. Messages point at the lines of the original. */
export function hermesDraft(
  path: string,
  yaml: YamlDocument,
  { env, withHermesEnv }: { env: Environment; withHermesEnv?: boolean },
) {
  const dotenv: HermesKeys = withHermesEnv ? readHermesKeys(dirname(path)) : { values: {}, notices: [] };
  const seen = { ...dotenv.values, ...env };
  const translation = translateHermes(yaml.value, seen, path, { sources: [seen], signedIn: dotenv.signedIn });
  const unused = translation.leftOut().map(({ what }) => what);
  const listed = unused.slice(0, MAX_LISTED).join(', ') + (unused.length > MAX_LISTED ? ' and more' : '');
  return {
    value: translation.config,
    env: usefulVariables(dotenv.values, translation.config),
    locate: (keyPath: KeyPath) => yaml.locate(translation.originOf(keyPath)),
    textAt: (keyPath: KeyPath) => yaml.textAt(translation.originOf(keyPath)),
    notices: [
      ...(unused.length > 0 ? [`${path} is a Hermes Agent config. Not used: ${listed}.`] : []),
      ...translation.warnings,
      ...dotenv.notices,
    ],
  };
}
