import type { Command } from 'commander';
import { visibleLines } from '../../../base/text/format.ts';
import type { CommonFlags, DefineCommand } from '../command.ts';
import { loadOptionsOf } from '../flags.ts';
import { notice, printJson, write } from '../output.ts';

// This file is also loaded by `cordon exec -- git config …`, so each action imports what it needs.

async function show(key: string | undefined, flags: CommonFlags): Promise<void> {
  const [{ loadSettings }, { asText, showSettings, valueOfKey }, { parseKey }] = await Promise.all([
    import('../../../config/load.ts'),
    import('../../../config/show.ts'),
    import('../../../config/keys.ts'),
  ]);
  const keyPath = key === undefined ? [] : parseKey(key);
  const settings = await loadSettings(loadOptionsOf(flags));
  for (const text of settings.notices) notice(text);
  const value = valueOfKey(showSettings(settings), keyPath);
  if (value === undefined) {
    notice(`${key} is not set.`);
    process.exitCode = 1;
  }
  if (flags.json) await printJson(key === undefined ? value : { key, value: value ?? null });
  else if (value !== undefined) await write(visibleLines(asText(value)));
}

async function change(key: string, written: string | undefined, flags: CommonFlags): Promise<void> {
  const [{ parseKey, parseValue }, { changeConfig }, { checkSettings }] = await Promise.all([
    import('../../../config/keys.ts'),
    import('../../../config/change.ts'),
    import('../check-settings.ts'),
  ]);
  const value = written === undefined ? undefined : parseValue(written);
  const keyPath = parseKey(key);
  const file = await changeConfig(loadOptionsOf(flags), keyPath, value, (settings) => checkSettings(settings, keyPath));
  if (flags.json) await printJson({ key, file });
  else notice(`${value === undefined ? 'Unset' : 'Set'} ${key} in ${file}.`);
}

const define: DefineCommand = (command) => {
  command
    .command('show')
    .description('print the effective settings, with secrets hidden')
    .action((_: unknown, self: Command) => show(undefined, self.optsWithGlobals()));
  command
    .command('get')
    .description('print one setting; exit 1 if it is not set')
    .argument('<key>', 'such as terminal.backend')
    .action((key: string, _: unknown, self: Command) => show(key, self.optsWithGlobals()));
  command
    .command('set')
    .description('change one setting in your config, or in the file given to --config')
    .argument('<key>', 'such as terminal.backend')
    .argument('<value>', "text, a number, or a list such as '[a, b]'")
    .action((key: string, value: string, _: unknown, self: Command) => change(key, value, self.optsWithGlobals()));
  command
    .command('unset')
    .description('remove one setting from your config, or from the file given to --config')
    .argument('<key>', 'such as terminal.backend')
    .action((key: string, _: unknown, self: Command) => change(key, undefined, self.optsWithGlobals()));
  command
    .command('schema')
    .description('print the JSON Schema of a config file, for editors')
    .action(async (_: unknown, self: Command) => {
      const schema = (await import('../../../config/json-schema.ts')).configJsonSchema();
      await write(`${JSON.stringify(schema, null, self.optsWithGlobals().json ? 0 : 2)}\n`);
    });
};

export default define;
