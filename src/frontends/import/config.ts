import { isDeepStrictEqual } from 'node:util';
import type { LeftOut } from '../../config/hermes/translation.ts';
import { hideSecrets } from '../../config/hide.ts';
import { formatKey, isMapping, type KeyPath, valueAt } from '../../config/plain.ts';
import type { ConfigText } from '../../config/text-file.ts';
import { parseYaml } from '../../config/yaml-document.ts';
import { textWithItems, textWithValue } from '../../config/yaml-edit.ts';

/** Carried whole or not at all: half of one would join one host's address to another's key. */
const INDIVISIBLE = /^(model|(backends|providers|auxiliary|prices|workers)\..+)$/;
const GROWING_LISTS = new Set(['command_allowlist', 'approvals.deny']);

function unitsOf(value: unknown, keyPath: string[] = []): [string[], unknown][] {
  if (!isMapping(value) || INDIVISIBLE.test(keyPath.join('.'))) return [[keyPath, value]];
  return Object.entries(value).flatMap(([key, item]) => unitsOf(item, [...keyPath, key]));
}

/** Whether commands will run where they did under Hermes, once the user's own settings have been kept. */
function keepsBackend(own: unknown, imported: unknown): boolean {
  const name = String(valueAt(imported, ['terminal', 'backend']) ?? 'local');
  const agrees = (keyPath: KeyPath, value: unknown): boolean =>
    isDeepStrictEqual(valueAt(own, keyPath) ?? value, value);
  return agrees(['terminal', 'backend'], name) && agrees(['backends', name], valueAt(imported, ['backends', name]));
}

const loosens = (key: string, value: unknown): boolean =>
  key === 'terminal.env_passthrough' || (key === 'approvals.mode' && (value === 'off' || value === false));

/** The user's config with all that it lacks of the imported one. */
export function addToConfig(
  file: ConfigText,
  imported: unknown,
): { text: string; carried: string[]; leftOut: LeftOut[] } {
  const own = parseYaml(file).value;
  const result = { text: file.text, carried: [] as string[], leftOut: [] as LeftOut[] };
  const carry = (keyPath: KeyPath, value: unknown, text: string): void => {
    if (text !== result.text)
      result.carried.push(`${formatKey(keyPath)}: ${JSON.stringify(hideSecrets(value, [], keyPath))}`);
    result.text = text;
  };
  for (const [keyPath, value] of unitsOf(imported)) {
    const key = formatKey(keyPath);
    const present = valueAt(own, keyPath) ?? undefined;
    const current = { ...file, text: result.text };
    if (GROWING_LISTS.has(key) && Array.isArray(value)) {
      carry(keyPath, value, textWithItems(current, keyPath, value.map(String)));
    } else if (present !== undefined) {
      if (!isDeepStrictEqual(present, value)) result.leftOut.push({ what: key, why: 'your config already sets it' });
    } else if (loosens(key, value) && !keepsBackend(own, imported)) {
      result.leftOut.push({ what: key, why: 'it was chosen for a backend other than the one in your config' });
    } else {
      carry(keyPath, value, textWithValue(current, keyPath, value));
    }
  }
  return result;
}
