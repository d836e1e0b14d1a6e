import { CordonError } from '../base/errors.ts';
import { configJsonSchema } from './json-schema.ts';
import { suggest } from './nearest.ts';
import { formatKey, isMapping, valueAt } from './plain.ts';
import { PLAIN_FORMAT } from './text-file.ts';
import { parseYaml } from './yaml-document.ts';

const KEY = /^("[^"]+"|[^."]+)(\.("[^"]+"|[^."]+))*$/;

function checkKey(keyPath: string[]): void {
  let schema: unknown = configJsonSchema();
  for (const [depth, name] of keyPath.entries()) {
    const forms = [valueAt(schema, ['anyOf']) ?? schema].flat();
    const section = forms.find((form) => valueAt(form, ['type']) === 'object');
    const above = formatKey(keyPath.slice(0, depth));
    if (!section) throw new CordonError('CONFIG', `${above} has no keys under it. Name it alone.`);
    const properties = valueAt(section, ['properties']) ?? {};
    schema = valueAt(properties, [name]) ?? valueAt(section, ['additionalProperties']);
    if (!isMapping(schema)) {
      const hint = suggest(name, Object.keys(properties));
      throw new CordonError('CONFIG', `Unknown key "${name}"${above && ` in ${above}`}. ${hint}`);
    }
    // Below here the keys are a driver's or a server's own.
    if (Object.keys(schema).length === 0) return;
  }
}

/** The parts of a key as typed on a command line. One that holds a dot is quoted: `prices."gpt-4.1"`. */
export function parseKey(written: string): string[] {
  if (!KEY.test(written)) {
    throw new CordonError(
      'INVALID_ARGUMENT',
      `${JSON.stringify(written)} is not a key. Write it like terminal.backend.`,
    );
  }
  const keyPath = [...written.matchAll(/"([^"]+)"|[^."]+/g)].map(([bare, quoted]) => quoted ?? bare);
  checkKey(keyPath);
  return keyPath;
}

/** Lists and sections are YAML in brackets. Anything else is text, unless it is plainly a number or a flag. */
export function parseValue(written: string): unknown {
  if (/^\s*[[{]/.test(written)) return parseYaml({ path: 'the value', text: written, format: PLAIN_FORMAT }).value;
  if (written === 'true' || written === 'false') return written === 'true';
  return Number.isFinite(Number(written)) && String(Number(written)) === written ? Number(written) : written;
}
