import { readdirSync, readFileSync } from 'node:fs';
import { runInNewContext } from 'node:vm';

/** Each part's SQL steps, read from the source, so that a part cannot be forgotten in a list. */
export function migrationsInSource() {
  const sources = ['src', 'backends']
    .flatMap((folder) => readdirSync(folder, { recursive: true }).map((name) => `${folder}/${name}`))
    .filter((path) => path.endsWith('.ts') && path !== 'src/base/store/store.ts')
    .map((path) => ({ path, text: readFileSync(path, 'utf8') }))
    .filter(({ text }) => /\.migrate\(|CREATE (VIRTUAL )?TABLE/.test(text));
  return Object.fromEntries(
    sources.map(({ path, text }) => {
      const [, part] = /\.migrate\('([\w-]+)', MIGRATIONS\)/.exec(text) ?? [];
      const [, steps] = /^const MIGRATIONS = (\[$.*?^\]);$/ms.exec(text) ?? [];
      if (!part || !steps) throw new Error(`${path} must make its tables by store.migrate('PART', MIGRATIONS).`);
      return [part, [...runInNewContext(steps)]];
    }),
  );
}
