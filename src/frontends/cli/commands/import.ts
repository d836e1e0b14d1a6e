import { Argument } from 'commander';
import { visible } from '../../../base/text/format.ts';
import { findLocations } from '../../../config/locations.ts';
import { planHermesImport } from '../../import/hermes.ts';
import { findHermesHome, type ImportPlan } from '../../import/plan.ts';
import { paint } from '../../shared/format/paint.ts';
import type { CommonFlags, DefineCommand } from '../command.ts';
import { printJson, write } from '../output.ts';

type Flags = CommonFlags & { from?: string; dryRun?: boolean };

function block(heading: string, lines: readonly string[]): string[] {
  return lines.length > 0
    ? [`${paint('bold', visible(heading))}\n${lines.map((line) => `  ${visible(line)}\n`).join('')}`]
    : [];
}

function report({ carried, leftOut, warnings }: ImportPlan, from: string, to: string, dryRun: boolean): string {
  const explained = leftOut.filter(({ why }) => why).map(({ what, why }) => `${what}: ${why}`);
  const unused = leftOut.filter(({ why }) => !why).map(({ what }) => what);
  return [
    ...block(
      `${dryRun ? 'Would import' : 'Imported'} from ${from} to ${to}`,
      carried.length > 0 ? carried : ['nothing new'],
    ),
    ...block('Left out', explained),
    ...block('Not used by Cordon', unused.length > 0 ? [unused.join(', ')] : []),
    ...block('Check these', warnings),
  ].join('\n');
}

const define: DefineCommand = (command) => {
  command
    .addArgument(new Argument('<source>', 'what to import from').choices(['hermes']))
    .option('--from <dir>', "Hermes Agent's home (default: HERMES_HOME, or ~/.hermes)")
    .option('--dry-run', 'show what would be imported, and write nothing')
    .action(async () => {
      const { from: named, dryRun = false, json, profile } = command.optsWithGlobals<Flags>();
      const locations = findLocations({ profile });
      const from = findHermesHome(named, locations);
      const plan = await planHermesImport(from, locations);
      if (!dryRun) await plan.apply();
      const { carried, leftOut, warnings } = plan;
      if (json) await printJson({ from, to: locations.home, dryRun, carried, leftOut, warnings });
      else await write(report(plan, from, locations.home, dryRun));
    });
};

export default define;
