import { openSkills } from '../../../agent/personal.ts';
import { installSkills } from '../../../agent/skills/install.ts';
import { NO_FILES } from '../../../agent/skills/library.ts';
import { CordonError } from '../../../base/errors.ts';
import { table } from '../../../base/text/format.ts';
import type { Runtime } from '../../../runtime/index.ts';
import { historyTable, listSkills, skillsTable } from '../../shared/format/skills.ts';
import type { DefineCommand } from '../command.ts';
import { interruptSignal } from '../flags.ts';
import { notice } from '../output.ts';
import { type Listing, listByDefault, withRuntime } from '../with-runtime.ts';

function list(runtime: Runtime): Listing {
  const { skills, problems } = listSkills(openSkills(runtime));
  for (const { path, why } of problems) notice(`${path} does not load. ${why}`);
  return { items: skills, text: skillsTable(skills) };
}

async function install(
  runtime: Runtime,
  [source = '', ...names]: string[],
  { replace }: { replace?: boolean },
): Promise<Listing> {
  const options = {
    names,
    replace,
    env: process.env,
    workspace: runtime.settings.workspace,
    signal: interruptSignal(),
  };
  const { skills, problems } = await installSkills(openSkills(runtime), source, options);
  for (const { path, why } of problems) notice(`Left out ${path}. ${why}`);
  const rows = skills.map(({ name, version, changed }) => [
    changed ? 'Installed' : 'Unchanged',
    name,
    `version ${version}`,
  ]);
  return { items: skills, text: table(rows) };
}

function remove(runtime: Runtime, names: string[]): Listing {
  const library = openSkills(runtime);
  const plans = [...new Set(names)].map((name) => {
    const current = library.get(name);
    const change = { name: current.name, before: library.filesOf(current), after: NO_FILES, note: 'removed' };
    library.folderFor(change, current);
    return { change, current };
  });
  const items = plans.map(({ change, current }) => ({ name: change.name, version: library.save(change, current) - 1 }));
  const lines = items.map(
    ({ name, version }) => `Removed ${name}. To bring it back: cordon skills restore ${name} ${version}\n`,
  );
  return { items, text: lines.join('') };
}

function history(runtime: Runtime, [name = '']: string[]): Listing {
  const library = openSkills(runtime);
  const items = library.versions.history(name);
  if (items.length === 0) notice(`${library.get(name).name} has not been used or changed yet.`);
  return { items, text: items.length > 0 ? historyTable(items) : '' };
}

function restore(runtime: Runtime, [name = '', written = '']: string[]): Listing {
  if (!/^\d{1,9}$/.test(written)) {
    throw new CordonError('INVALID_ARGUMENT', `The version must be a number. See \`cordon skills history ${name}\`.`);
  }
  const library = openSkills(runtime);
  const [after, current] = [library.versions.filesOf(name, Number(written)), library.find(name)];
  const version = library.save(
    { name, before: library.filesOf(current), after, note: `restored version ${written}` },
    current,
  );
  return { items: [{ name, version }], text: `Restored version ${written} of ${name}, as version ${version}.\n` };
}

const define: DefineCommand = (command) => {
  listByDefault(command).description('list the skills').action(withRuntime(list));
  command
    .command('install <source> [names...]')
    .description(
      'install all skills, or the named ones, from a folder or a git URL (URL#REF picks a branch, tag or commit)',
    )
    .option('--replace', 'replace skills that have the same names')
    .action(withRuntime(install));
  command
    .command('remove <names...>')
    .description('remove skills; their versions are kept')
    .action(withRuntime(remove));
  command.command('history <name>').description("show a skill's versions and uses").action(withRuntime(history));
  command.command('restore <name> <version>').description('go back to a version').action(withRuntime(restore));
};

export default define;
