import { createHash, createHmac, randomBytes } from 'node:crypto';
import { appendFileSync, mkdirSync } from 'node:fs';
import { dirname } from 'node:path';
import { matchesList, readText } from './files.ts';

export type KnownKey = { marker: string | undefined; type: string; key: Buffer; file: string; line: number };

/** The name that OpenSSH files a host under. */
export function knownName(host: string, port: number): string {
  return port === 22 ? host : `[${host}]:${port}`;
}

export function keyType(key: Buffer): string {
  const type = key.length > 4 ? key.toString('latin1', 4, 4 + key.readUInt32BE(0)) : '';
  return /^[\w@.-]+$/.test(type) ? type : 'unknown';
}

export function fingerprint(key: Buffer): string {
  return `SHA256:${createHash('sha256').update(key).digest('base64').replace(/=+$/, '')}`;
}

/** Every line that names the host. Damaged lines are passed over, as OpenSSH does. */
export function lookUp(files: readonly string[], name: string): KnownKey[] {
  return files.flatMap((file) =>
    (readText(file) ?? '').split('\n').flatMap((text, index) => {
      const fields = text.trim().split(/\s+/);
      const marker = fields[0]?.startsWith('@') ? fields.shift() : undefined;
      const [hosts, type, encoded] = fields;
      if (!hosts || !type || !encoded || hosts.startsWith('#') || !names(hosts, name)) return [];
      const key = Buffer.from(encoded, 'base64');
      return keyType(key) === type ? [{ marker, type, key, file, line: index + 1 }] : [];
    }),
  );
}

export function record(file: string, name: string, key: Buffer, hashed: boolean): void {
  const gap = /[^\n]$/.test(readText(file) ?? '') ? '\n' : '';
  const host = hashed ? hashName(name, randomBytes(20)) : name;
  mkdirSync(dirname(file), { recursive: true, mode: 0o700 });
  appendFileSync(file, `${gap}${host} ${keyType(key)} ${key.toString('base64')}\n`);
}

function names(hosts: string, name: string): boolean {
  if (!hosts.startsWith('|1|')) return matchesList(hosts.toLowerCase().split(','), name);
  return hosts === hashName(name, Buffer.from(hosts.split('|')[2] ?? '', 'base64'));
}

function hashName(name: string, salt: Buffer): string {
  return `|1|${salt.toString('base64')}|${createHmac('sha1', salt).update(name).digest('base64')}`;
}
