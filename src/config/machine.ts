import { CordonError } from '../base/errors.ts';
import { parseDuration } from '../base/quantities.ts';
import type { PolicyStack } from '../policy/types.ts';
import { driverName } from './driver-names.ts';
import { MACHINE_FILE } from './locations.ts';
import { followExtends, parsePolicyFile } from './policy-files.ts';
import { type Config, pinsShape } from './schema.ts';
import type { ApprovalMode, ForwardingSettings, Settings } from './settings.ts';
import { type ConfigText, readTextFile } from './text-file.ts';

const LOOSEST_FIRST: readonly ApprovalMode[] = ['off', 'smart', 'manual'];

export type MachinePolicy = {
  files: ConfigText[];
  /** The backend for a user who has chosen none. */
  defaultBackend: string;
  pin(settings: Settings): Settings;
};

type AuditPins = NonNullable<Config['audit']> & { retention?: string | undefined };

/** No variable is expanded in them, since the user would choose its value. */
function forwardingPins(file: string, { forward, otlp, retention }: AuditPins = {}): ForwardingSettings {
  if (!forward && !otlp && retention === undefined) return {};
  return {
    ...(forward && { forward }),
    ...(otlp && { otlp: { url: otlp.url, required: otlp.required ?? false, headers: otlp.headers ?? {} } }),
    pinned: {
      file,
      forward: Boolean(forward),
      otlp: Boolean(otlp),
      retentionMs: retention === undefined ? undefined : parseDuration(retention),
    },
  };
}

/** For when the user's own config cannot be read. */
export function readAuditPins(): ForwardingSettings {
  const file = readTextFile(MACHINE_FILE);
  return file ? forwardingPins(file.path, parsePolicyFile(file, pinsShape()).others.audit) : {};
}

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
    const forwarding = forwardingPins(file.path, pins.audit);
    const own = settings.audit.otlp;
    if (own && forwarding.otlp?.url === own.url) forwarding.otlp.required ||= own.required;
    else if (own && forwarding.otlp) overruled.push(`Your audit.otlp is not used: ${file.path} pins the collector.`);
    const holdsSecrets = Object.keys(forwarding.otlp?.headers ?? {}).length > 0;
    const hidden = holdsSecrets ? [{ source: file.path, read: { deny: [file.path] } }] : [];
    const policy = { ...settings.policy, layers: [...settings.policy.layers, ...hidden] };
    return {
      ...settings,
      backends: Object.fromEntries(Object.entries(settings.backends).filter(([, backend]) => allows(backend))),
      policy: hasPolicy ? { ...policy, machine: stack } : policy,
      sandboxPinned: pins.sandbox === 'required',
      approvals: { ...settings.approvals, mode },
      audit: {
        ...settings.audit,
        ...forwarding,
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
