import { basename, dirname, join } from 'node:path';
import { CordonError, messageOf } from '../base/errors.ts';
import { sha256 } from '../base/sha256.ts';
import { modulePath } from './backends.ts';
import { isMapping, type Mapping, valueAt } from './plain.ts';
import type { ConfigSource } from './source.ts';
import { fileBytes, readTextFile } from './text-file.ts';
import { realPathOf } from './workspace.ts';

/** From each file's path to the SHA-256 of its content. */
export type Fingerprint = Record<string, string>;
export type Trust = 'trusted' | 'changed' | 'unknown';

const trustFile = (home: string): string => join(home, 'trusted.json');
/** The folder's links are followed and the file's are not: a link to a trusted file earns another project nothing. */
const identity = (path: string): string => join(realPathOf(dirname(path)), basename(path));

export function driverModulesOf(source: ConfigSource, hostHome: string): string[] {
  return Object.values(source.config.backends ?? {}).flatMap(
    (backend) => modulePath(backend?.type ?? '', source.baseDir, hostHome) ?? [],
  );
}

function moduleBytes(path: string): Uint8Array {
  try {
    return fileBytes(path);
  } catch (cause) {
    throw new CordonError('CONFIG', `Cannot read the driver ${path}: ${messageOf(cause)}.`, { cause });
  }
}

/** Taken from the very text that was parsed, so that a file cannot change between the check and its use. */
export function fingerprintOf(source: ConfigSource, hostHome: string): Fingerprint {
  return Object.fromEntries([
    ...driverModulesOf(source, hostHome).map((path) => [identity(path), sha256(moduleBytes(path))]),
    ...source.files.map((file) => [identity(file.path), sha256(file.text)]),
  ]);
}

function parseRecords(text: string, path: string): Mapping {
  try {
    const records: unknown = JSON.parse(text || '{}');
    if (isMapping(records)) return records;
  } catch {
    // Reported below, like any other content that is not a record.
  }
  throw new CordonError('CONFIG', `${path} is damaged. Remove it, and run \`cordon trust\` again in each project.`);
}

/** The fingerprint is taken only for a file with a record, so a stranger's config cannot make Cordon read much. */
export function trustOf(home: string, configFile: string, fingerprint: () => Fingerprint): Trust {
  const path = trustFile(home);
  const recorded = valueAt(parseRecords(readTextFile(path)?.text ?? '', path), [identity(configFile)]);
  if (recorded === undefined) return 'unknown';
  return Object.entries(fingerprint()).every(([file, hash]) => valueAt(recorded, [file]) === hash)
    ? 'trusted'
    : 'changed';
}

/** Records the fingerprint, or with none forgets the file. Resolves to whether it had a record before. */
export async function recordTrust(home: string, configFile: string, fingerprint?: Fingerprint): Promise<boolean> {
  const { rewriteFile } = await import('./rewrite.ts');
  let known = false;
  await rewriteFile(trustFile(home), ({ text, path }) => {
    const records = parseRecords(text, path);
    known = Object.hasOwn(records, identity(configFile));
    return `${JSON.stringify({ ...records, [identity(configFile)]: fingerprint }, null, 2)}\n`;
  });
  return known;
}
