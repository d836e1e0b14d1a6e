import { isCredentialName, labelsSecret } from '../base/secrets/names.ts';
import { createRedactor } from '../base/secrets/redact.ts';
import { type KeyPath, mapLeaves } from './plain.ts';
import { soleVariable } from './variables.ts';

function holdsSecret(keyPath: KeyPath, value: string): boolean {
  const [section, name] = [keyPath.at(-2), keyPath.at(-1)];
  if (typeof name !== 'string') return false;
  if (/(^|_)headers$/.test(String(section))) return true;
  return section === 'env' ? isCredentialName(name, value) : labelsSecret(name);
}

/** A copy of a config, or of its part at `under`, that is safe to show. */
export function hideSecrets(config: unknown, knownValues: readonly string[], under: KeyPath = []): unknown {
  const redact = createRedactor(knownValues);
  const hide = (leaf: unknown, keyPath: KeyPath): unknown => {
    if (typeof leaf === 'boolean' || leaf === null || leaf === undefined || soleVariable(String(leaf))) return leaf;
    if (holdsSecret(keyPath, String(leaf))) return '[hidden]';
    return typeof leaf === 'string' ? redact(leaf) : leaf;
  };
  return mapLeaves(config, hide, under);
}
