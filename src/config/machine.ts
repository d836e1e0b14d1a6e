import { CordonError } from '../base/errors.ts';
import type { PolicyStack } from '../policy/types.ts';
import { driverName } from './driver-names.ts';
import { followExtends, parsePolicyFile } from './policy-files.ts';
import { pinsShape } from './schema.ts';
import type { ApprovalMode, Settings } from './settings.ts';
import type { ConfigText } from './text-file.ts';

const LOOSEST_FIRST: readonly ApprovalMode[] = ['off', 'smart', 'manual'];

export type MachinePolicy = {
  files: ConfigText[];
  /** The backend for a user who has chosen none. */
  defaultBackend: string;
  pin(settings: Settings): Settings;
};

export function parseMachinePolicy(file: ConfigText, hostHome: string): MachinePolicy {
  const { sourced, others: pins } = parsePolicyFile(file, pinsShape());
  const { pack, layers, files } = followExtends(sourced, hostHome);
  const deniedCommands = pins.approvals?.deny ?? [];
  // A file of pins alone brings no pack, which would undo every user's allowlist and safe roots.
  const hasPolicy = pack !== undefined || layers.length > 0 || deniedCommands.length > 0;
  const stack: PolicyStack = {
    pack: pack ?? 'default',
    layers,
    deniedCommands,
    allowlist: pins.command_allowlist ?? [],
  };
  // Drivers, not names: a user can give any name to any driver.
  const drivers = pins.backends?.map(driverName);
  const allows = ({ type }: { type: string }): boolean => drivers?.includes(type) ?? true;

  function pin(settings: Settings): Settings {
    if (!allows(settings.backend)) {
      throw new CordonError(
        'CONFIG',
        `${file.path} does not allow the ${settings.backend.type} driver on this machine. ` +
          `Choose a backend whose type is one of: ${drivers?.join(', ')}.`,
      );
    }
    const wanted = settings.approvals.mode;
    const loosest = pins.approvals?.mode ?? 'off';
    const mode = LOOSEST_FIRST.indexOf(wanted) < LOOSEST_FIRST.indexOf(loosest) ? loosest : wanted;
    const overruled = wanted === 'off' && mode !== wanted ? [`approvals.mode is ${mode}: ${file.path} pins it.`] : [];
    return {
      ...settings,
      backends: Object.fromEntries(Object.entries(settings.backends).filter(([, backend]) => allows(backend))),
      policy: hasPolicy ? { ...settings.policy, machine: stack } : settings.policy,
      sandboxPinned: pins.sandbox === 'required',
      approvals: { ...settings.approvals, mode },
      audit: {
        ...settings.audit,
        ...pins.audit,
        trace: pins.audit?.trace === true || settings.audit.trace || (pins.audit?.trace ?? false),
      },
      notices: [...settings.notices, ...overruled],
    };
  }

  return {
    files: [file, ...files],
    defaultBackend: drivers && !drivers.includes('local') ? (drivers[0] ?? 'local') : 'local',
    pin,
  };
}
