// The changes that a user or an agent makes. Each write has bytes of its own, so no version can pass for another.
import { posix } from 'node:path';
import fc from 'fast-check';
import { LARGE_BYTES, REPOSITORY, RULES } from './tree.ts';

/** Few, so that changes meet. Some are a file at one time and a folder at another. */
export const FILES = ['a.txt', 'b.log', 'src/c.txt', 'src/d.log', 'data/e.csv', 'lib/f.txt', "src/é 'g'*.txt"];
const FOLDERS = ['src', 'data', 'lib', 'many'];

const file = fc.constantFrom(...FILES);
export const anyPath = fc.oneof({ arbitrary: file, weight: 3 }, { arbitrary: fc.constantFrom(...FOLDERS), weight: 1 });
export const rules = fc.subarray(Object.keys(RULES));

const kind = (weight, name, fields = {}) => ({
  weight,
  arbitrary: fc.record({ do: fc.constant(name), ...fields }, { noNullPrototype: true }),
});

export const shellEdit = fc.oneof(
  kind(5, 'write', { path: anyPath }),
  kind(2, 'append', { path: file }),
  kind(4, 'remove', { path: anyPath }),
  kind(4, 'rename', { path: anyPath, to: anyPath }),
  kind(4, 'ignore', { rules }),
  kind(2, 'chmod', { path: file, mode: fc.constantFrom('600', '755', '644', '700', '444') }),
  kind(2, 'large', { path: file }),
  kind(1, 'link', { path: anyPath, to: fc.constantFrom('a.txt', 'src', 'nowhere') }),
  kind(1, 'nest', { path: fc.constantFrom('lib', 'src') }),
  kind(1, 'many'),
  kind(1, 'commit'),
);

export const toolEdit = fc.oneof(
  kind(3, 'write_file', { path: file }),
  kind(1, 'patch_add', { path: file }),
  kind(1, 'patch_update', { path: file }),
  kind(2, 'patch_delete', { path: file }),
  kind(1, 'patch_move', { path: file, to: file }),
);

export const isTool = (edit): boolean => /^(write_file|patch_)/.test(edit.do);

const quoted = (text: string) => `'${text.replaceAll("'", `'\\''`)}'`;

/** Every path is relative, and no link leads up, so a script stays in the folder that it starts in. */
export function scriptOf(edit, text: string): string {
  const [path, to] = [edit.path, edit.to].map((it) => it && quoted(it));
  const folderFor = (it) => `mkdir -p ${quoted(posix.dirname(it))}`;
  const commit = 'add -A && git -c user.name=T -c user.email=t@example.com commit -qm Work';
  const write = () => `${folderFor(edit.path)} && { [ ! -d ${path} ] || rm -rf ${path}; } && echo ${text} > ${path}`;
  return {
    write,
    append: () => `echo ${text} >> ${path}`,
    remove: () => `rm -rf ${path}`,
    rename: () => `${folderFor(edit.to)} && mv -f ${path} ${to}`,
    ignore: () => `printf '%s\\n' ${[`# ${text}`, ...edit.rules].map(quoted).join(' ')} > .gitignore`,
    chmod: () => `chmod ${edit.mode} ${path}`,
    large: () => `${write()} && truncate -s ${LARGE_BYTES} ${path}`,
    link: () => `rm -rf ${path} && ${folderFor(edit.path)} && ln -s ${to} ${path}`,
    nest: () => `git init -q --template= ${path} && echo ${text} > ${path}/${REPOSITORY}`,
    many: () => `rm -rf many && mkdir many && for n in $(seq 60); do echo ${text}-$n > many/$n; done`,
    commit: () => `git ${commit}`,
  }[edit.do]();
}

/** The tool call by which an agent makes the change. */
export function callOf(edit, text: string) {
  const { path, to } = edit;
  if (!isTool(edit)) return { name: 'terminal', arguments: { command: scriptOf(edit, text) } };
  if (edit.do === 'write_file') return { name: 'write_file', arguments: { path, content: `${text}\n` } };
  if (edit.do === 'patch_update')
    return { name: 'patch', arguments: { path, old_string: 'version', new_string: `${text} was`, replace_all: true } };
  const body = {
    patch_add: `Add File: ${path}\n+${text}`,
    patch_delete: `Delete File: ${path}`,
    patch_move: `Move File: ${path} -> ${to}`,
  }[edit.do];
  return { name: 'patch', arguments: { mode: 'patch', patch: `*** Begin Patch\n*** ${body}\n*** End Patch` } };
}
