// Compiles the watcher into dist/native/cordon-watcher-ARCH, for each architecture that a compiler here can build for.
// Without a compiler Cordon still works, and `cordon doctor` says what is missing.
import { execFile } from 'node:child_process';
import { createHash } from 'node:crypto';
import { existsSync } from 'node:fs';
import { copyFile, mkdir, readdir, readFile, rename } from 'node:fs/promises';
import { join } from 'node:path';
import { promisify } from 'node:util';

export const FOLDER = 'backends/shared/native';
export const WARNINGS = ['-std=gnu11', '-Wall', '-Wextra', '-Wconversion', '-Wshadow', '-Werror'];
const STATIC = ['-O2', '-static', '-s', '-ffunction-sections', '-Wl,--gc-sections', '-fstack-protector-strong'];
const CACHE = 'node_modules/.cache/cordon-watcher';
export const TRIPLES = { x64: 'x86_64-linux', arm64: 'aarch64-linux' };

function compilersFor(architecture) {
  const cross = ['musl', 'gnu'].map((library) => `${TRIPLES[architecture]}-${library}-gcc`);
  const isOwn = process.platform === 'linux' && process.arch === architecture;
  return isOwn ? [process.env.CC, 'cc', 'gcc', 'clang', ...cross].filter(Boolean) : cross;
}

/** Gives the complaint of the first compiler that was found, unless one of them succeeds. */
async function compile(architecture, sources, output) {
  const draft = `${output}.${process.pid}`;
  let complaint;
  for (const compiler of compilersFor(architecture)) {
    try {
      await promisify(execFile)(compiler, [...WARNINGS, ...STATIC, '-o', draft, ...sources]);
      return await rename(draft, output);
    } catch (error) {
      if (error.code !== 'ENOENT') complaint ??= error.stderr || error.message;
    }
  }
  return complaint;
}

/** Gives the architectures that were built. */
export async function buildWatcher() {
  const files = (await readdir(FOLDER)).filter((name) => /\.[ch]$/.test(name)).map((name) => join(FOLDER, name));
  const hash = createHash('sha256').update([...WARNINGS, ...STATIC].join(' '));
  for (const file of files) hash.update(await readFile(file));
  const version = hash.digest('hex').slice(0, 16);
  await Promise.all([CACHE, 'dist/native'].map((folder) => mkdir(folder, { recursive: true })));
  const sources = files.filter((file) => file.endsWith('.c'));
  const built = Object.keys(TRIPLES).map(async (architecture) => {
    const cached = join(CACHE, `${version}-${architecture}`);
    const complaint = existsSync(cached) ? undefined : await compile(architecture, sources, cached);
    if (complaint) console.error(`${complaint}cordon: The watcher for ${architecture} did not compile.`);
    if (!existsSync(cached)) return [];
    await copyFile(cached, `dist/native/cordon-watcher-${architecture}`);
    return [architecture];
  });
  return (await Promise.all(built)).flat();
}
