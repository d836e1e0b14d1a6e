import type { PolicyLayer } from '../policy/types.ts';
import { formatKey, leafPaths, type Mapping, unique, valueAt } from './plain.ts';
import type { ConfigSource } from './source.ts';

const MAX_LISTED = 12;
const ALWAYS_KEPT = new Set(['approvals.deny', 'policy.write.deny', 'policy.write.ask', 'policy.read.deny']);

const tightens = (rule: unknown): rule is Mapping => ['ask', 'deny'].includes(String(valueAt(rule, ['decision'])));

/** Its ids get a prefix, since a rule with a built-in one's id would replace it. */
function restrictionOf({ source, write, read, rules = [] }: PolicyLayer): PolicyLayer {
  return {
    source,
    write: { deny: write?.deny ?? [], ask: write?.ask ?? [] },
    read: { deny: read?.deny ?? [] },
    rules: rules.filter(tightens).map((rule) => ({ ...rule, id: `project:${String(rule.id ?? 'rule')}` })),
  };
}

function ignoredKeys(source: ConfigSource): string[] {
  const { policy: _, ...others } = source.config;
  const inLayers = source.layers.flatMap(({ source: _, network, rules = [], ...fields }) => [
    ...leafPaths(fields, ['policy']).map(formatKey),
    ...(network === undefined || network === 'none' ? [] : ['policy.network']),
    ...(rules.every(tightens) ? [] : ['policy.rules (all but those that ask or deny)']),
  ]);
  const keys = [...leafPaths(others).map(formatKey), ...(source.pack ? ['policy.extends'] : []), ...inLayers];
  return unique(keys).filter((key) => !ALWAYS_KEPT.has(key));
}

/**
 * What is left of a config that nobody has trusted. Its paths and rules become `restrictions`, which are judged apart:
 * as a layer, an `ask` for `~/.ssh/authorized_keys` would beat the pack's less specific `deny` for `~/.ssh`.
 */
export function confine(source: ConfigSource, changed: boolean): { source: ConfigSource; restrictions: PolicyLayer[] } {
  const ignored = ignoredKeys(source);
  const listed = ignored.slice(0, MAX_LISTED).join(', ') + (ignored.length > MAX_LISTED ? ' and more' : '');
  const notice =
    `${source.files[0]?.path} ${changed ? 'has changed since you trusted it' : 'is not trusted'}, ` +
    `so these were ignored: ${listed}. Run \`cordon trust\` to review it.`;
  return {
    source: {
      config: { approvals: { deny: source.config.approvals?.deny } },
      layers: source.layers.flatMap((layer) =>
        layer.network === 'none' ? [{ source: layer.source, network: 'none' }] : [],
      ),
      files: source.files,
      baseDir: source.baseDir,
      locate: source.locate,
      notices: ignored.length > 0 ? [notice] : [],
    },
    restrictions: source.layers.map(restrictionOf),
  };
}
