import type * as z from 'zod/mini';
import { CordonError } from '../base/errors.ts';
import type { KeyPath } from './plain.ts';
import { readTextFile } from './text-file.ts';
import { validate } from './validate.ts';
import { parseYaml } from './yaml-document.ts';

/** Reads a YAML file that the user named, and checks it. `locate` gives `file:line` for mistakes found later. */
export function readYamlFile<Output>(
  path: string,
  schema: z.core.$ZodType<Output>,
): { value: Output; locate(keyPath: KeyPath): string } {
  const file = readTextFile(path);
  if (!file) throw new CordonError('CONFIG', `${path} does not exist. Check the path.`);
  const yaml = parseYaml(file);
  return { value: validate(schema, yaml.value, yaml), locate: yaml.locate };
}
