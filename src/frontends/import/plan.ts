// `cordon import` copies a user's settings and data from Hermes Agent. Each step first returns a plan that lists what
// it would copy and what it would leave out. Nothing is written until every step has been planned, which also gives
// --dry-run. hermes.ts lists the steps.

import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { CordonError } from '../../base/errors.ts';
import type { LeftOut } from '../../config/hermes/translation.ts';
import { expandPath } from '../../config/home.ts';
import type { ConfigLocations } from '../../config/locations.ts';

/** What one step would do. Nothing in it shows a secret. */
export type ImportPlan = { carried: string[]; leftOut: LeftOut[]; warnings: string[]; apply(): Promise<void> };

/** Changes nothing. It throws on what it cannot read, before any step has been applied. */
export type ImportStep = (hermesHome: string, locations: ConfigLocations) => Promise<ImportPlan>;

const IMPORTED = ['config.yaml', '.env', 'SOUL.md', 'memories', 'skills', 'cron'];
const STAYING = [
  { what: 'auth.json', why: 'its sign-ins stay with Hermes; only API keys come over' },
  { what: 'state.db', why: 'conversations stay with Hermes' },
  { what: 'profiles', why: 'import each with `cordon -p NAME import hermes --from DIR/profiles/NAME`' },
];

export function findHermesHome(named: string | undefined, { env, here, hostHome }: ConfigLocations): string {
  const folder = expandPath(named ?? (env.HERMES_HOME || '~/.hermes'), here, hostHome);
  if ([...IMPORTED, ...STAYING.map(({ what }) => what)].some((name) => existsSync(join(folder, name)))) return folder;
  throw new CordonError(
    'NOT_FOUND',
    `${folder} is not a home of Hermes Agent. Use --from to name the folder that holds its config.yaml.`,
  );
}

export async function planImport(
  steps: readonly ImportStep[],
  hermesHome: string,
  locations: ConfigLocations,
): Promise<ImportPlan> {
  const plans: ImportPlan[] = [];
  for (const step of steps) plans.push(await step(hermesHome, locations));
  const staying = STAYING.filter(({ what }) => existsSync(join(hermesHome, what)));
  return {
    carried: plans.flatMap((plan) => plan.carried),
    leftOut: [...plans.flatMap((plan) => plan.leftOut), ...staying],
    warnings: plans.flatMap((plan) => plan.warnings),
    async apply() {
      for (const plan of plans) await plan.apply();
    },
  };
}
