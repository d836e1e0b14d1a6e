// Lists every command, argument and flag of the command line, one a line.
import { Command } from 'commander';
import { COMMANDS } from '../../src/frontends/cli/catalogue.ts';
import { world } from '../support/world.ts';

function* factsOf(path, command) {
  yield path;
  for (const alias of command.aliases()) yield `${path} is also ${alias}`;
  for (const [at, { required, variadic, argChoices = [] }] of command.registeredArguments.entries()) {
    yield `${path} argument ${at}${variadic ? '...' : ''}`;
    if (required) yield `must give ${path} argument ${at}`;
    for (const choice of argChoices) yield `${path} argument ${at} ${choice}`;
  }
  for (const { long, short, required, mandatory, argChoices = [] } of command.options) {
    for (const flag of [long, short].filter(Boolean)) yield `${path} ${flag}${required ? ' VALUE' : ''}`;
    if (mandatory) yield `must give ${path} ${long}`;
    for (const choice of argChoices) yield `${path} ${long} ${choice}`;
  }
  for (const inner of command.commands) yield* factsOf(`${path} ${inner.name()}`, inner);
}

export async function flagFacts() {
  const { stdout } = await world().cordon(['--help']);
  const options = /^Options:\n(.*?)\n\n/ms.exec(stdout)[1];
  const facts = [...options.matchAll(/(?<=^ {2}|, )(--?[\w-]+)(?=(?:, --[\w-]+)?( <)?)/gm)].map(
    ([, flag, takesValue]) => `cordon ${flag}${takesValue ? ' VALUE' : ''}`,
  );
  for (const name of Object.values(COMMANDS).flatMap(Object.keys)) {
    const command = new Command(name);
    (await import(`../../src/frontends/cli/commands/${name}.ts`)).default(command);
    facts.push(...factsOf(`cordon ${name}`, command));
  }
  return facts.sort();
}
