import { messageOf } from '../../base/errors.ts';
import type { ConfigLocations } from '../../config/locations.ts';
import { resolveEndpoint } from '../../model/endpoint.ts';
import { personalSteps } from './personal.ts';
import { type ImportPlan, type ImportStep, planImport } from './plan.ts';
import { planSchedules } from './schedules.ts';
import { type ModelCheck, planSettings } from './settings.ts';

const checkModels: ModelCheck = (models, env) => {
  const obstacles = new Map<string, string>();
  for (const role of ['main', 'approval', 'compression'] as const) {
    try {
      resolveEndpoint(role, models, env);
    } catch (error) {
      const message = messageOf(error);
      // The other roles follow the main one, and would repeat its trouble.
      if (!obstacles.has(message)) obstacles.set(message, `The ${role} model cannot be used yet. ${message}`);
    }
  }
  return [...obstacles.values()];
};

const planCheckedSettings: ImportStep = (hermesHome, locations) => planSettings(hermesHome, locations, checkModels);

/** All that comes over from a home of Hermes Agent. */
export function planHermesImport(hermesHome: string, locations: ConfigLocations): Promise<ImportPlan> {
  return planImport([planCheckedSettings, ...personalSteps, planSchedules], hermesHome, locations);
}
