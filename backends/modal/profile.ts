// The SDK takes its settings from `process.env`, and from a file that it reads once, on import. Cordon's environment
// is another (it has its own .env, and a library's caller may pass any), so the settings are gathered here.
import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { CordonError, codeOf, type DriverContext, decode, messageOf, missingCredentials } from '../kit.ts';

export const CREDENTIALS_FIX = 'Set MODAL_TOKEN_ID and MODAL_TOKEN_SECRET, or run `modal token new`.';

/** By the names of the SDK's variables. */
export type Profile = Record<string, string>;
type Section = Record<string, unknown>;

const isCredential = (name: string): boolean => /^MODAL_(TOKEN|OAUTH)_/.test(name);

async function readSections(path: string): Promise<[string, Section][]> {
  try {
    const text = decode(await readFile(path));
    const { parse } = await import('smol-toml');
    return Object.entries(parse(text)).flatMap(([name, section]): [string, Section][] =>
      typeof section === 'object' ? [[name, { ...section }]] : [],
    );
  } catch (error) {
    if (codeOf(error) === 'ENOENT') return [];
    // The rest of a parser's message quotes the file, secrets included.
    const [reason] = messageOf(error).split('\n');
    const line = error instanceof Error && 'line' in error ? `, line ${error.line}` : '';
    throw new CordonError('CONFIG', `Cannot read ${path}${line}: ${reason}. Mend it, or run \`modal token new\`.`);
  }
}

async function fromFile({ hostEnv, hostHome }: DriverContext): Promise<[string, string][]> {
  const path = hostEnv.MODAL_CONFIG_PATH || join(hostHome, '.modal.toml');
  const wanted = hostEnv.MODAL_PROFILE;
  const sections = await readSections(path);
  const [, section] =
    (wanted
      ? sections.find(([name]) => name === wanted)
      : (sections.find(([, { active }]) => active) ?? sections.find(([name]) => name === 'default'))) ?? [];
  if (wanted && !section) {
    const known = sections.map(([name]) => name).join(', ') || 'none';
    throw new CordonError('CONFIG', `MODAL_PROFILE is "${wanted}", but the profiles in ${path} are: ${known}.`);
  }
  return Object.entries(section ?? {}).map(([key, value]) => [`MODAL_${key.toUpperCase()}`, String(value)]);
}

export async function readProfile(context: DriverContext): Promise<Profile> {
  const set = Object.entries(context.hostEnv).flatMap(([name, value]): [string, string][] =>
    name.startsWith('MODAL_') && value?.trim() ? [[name, value.trim()]] : [],
  );
  // Half a token from here and half from there could only be refused, and less clearly.
  const hasCredentials = set.some(([name]) => isCredential(name));
  const saved = (await fromFile(context)).filter(([name]) => !(hasCredentials && isCredential(name)));
  const profile: Profile = Object.fromEntries([...saved, ...set]);
  if (profile.MODAL_OAUTH_REFRESH_TOKEN || (profile.MODAL_TOKEN_ID && profile.MODAL_TOKEN_SECRET)) return profile;
  throw missingCredentials('modal', CREDENTIALS_FIX);
}

/** Shows `construct` this profile and no other. It is synchronous, so nothing else can see the change. */
export function underProfile<Result>(profile: Profile, construct: () => Result): Result {
  const replace = (variables: Section): Section => {
    const old = Object.entries(process.env).filter(([name]) => name.startsWith('MODAL_'));
    for (const [name] of old) delete process.env[name];
    Object.assign(process.env, variables);
    return Object.fromEntries(old);
  };
  // Naming a profile that does not exist turns off the file that the SDK read.
  const own = replace({ ...profile, MODAL_PROFILE: '(given by Cordon)' });
  try {
    return construct();
  } finally {
    replace(own);
  }
}
