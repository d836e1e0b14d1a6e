// Who may import whom. Every part may also import itself, what is in SHARED, and types from SHARED_TYPES.
const SHARED = [
  'src/errors.ts',
  'src/sha256.ts',
  'src/waiting.ts',
  'src/paths.ts',
  'src/secrets/',
  'src/wording/text.ts',
  'src/base/',
];
const SHARED_TYPES = ['src/config/', 'src/policy/', 'src/backend/contract.ts', 'src/model/types.ts'];
const CONTRACT = ['src/backend/'];
const DRIVERS_MAY_USE = [...CONTRACT, 'src/config/units.ts', 'backends/bubblewrap/'];
const KEPT = ['src/conversations/', 'src/memory/', 'src/skills/', 'src/schedules/'];
const ROOT = ['src/open.ts', 'src/open/'];
const FRONT_ENDS = ['src/cli/', 'src/jobs/', 'src/mcp/', 'src/gateway/', 'src/slash/'];
const ENTRIES = ['src/index.ts', 'src/driver.ts', 'src/library/'];

const ARROWS = {
  'src/errors.ts': [],
  'src/sha256.ts': [],
  'src/waiting.ts': [],
  'src/paths.ts': [],
  'src/secrets/': [],
  'src/base/': [],
  'src/policy/': [],
  'src/backend/': ['src/config/units.ts', 'src/store/lock.ts'],
  'src/store/': [],
  'src/config/': [],
  'src/model/': [],
  'src/shell/': CONTRACT,
  'src/audit/': ['src/store/'],
  'src/approval/': ['src/policy/', 'src/model/'],
  'src/network/': ['src/policy/'],
  'src/sandbox/': ['src/policy/', 'src/approval/', 'src/audit/', 'src/shell/', ...CONTRACT],
  'src/workspace/': ['src/sandbox/', 'src/store/', 'src/shell/', ...CONTRACT],
  'src/conformance/': ['src/sandbox/', 'src/workspace/', 'src/processes/', 'src/workspace/', 'src/backend/quote.ts'],
  'src/processes/': ['src/sandbox/', 'src/shell/', ...CONTRACT],
  'src/sessions/': ['src/store/', 'src/sandbox/', 'src/shell/', 'src/audit/', ...CONTRACT],
  'src/wording/': [
    'src/approval/',
    'src/audit/',
    'src/conversations/',
    'src/model/',
    'src/skills/',
    'src/tools/',
    'src/workspace/',
  ],
  'src/tools/': ['src/sandbox/', 'src/processes/', 'src/model/'],
  'src/agent/': ['src/sandbox/', 'src/model/', 'src/tools/'],
  ...Object.fromEntries(KEPT.map((part) => [part, ['src/store/', 'src/tools/']])),
  'src/skills/': ['src/store/', 'src/tools/', 'src/sandbox/change.ts'],
  'src/schedules/': ['src/store/', 'src/tools/', 'src/config/quantities.ts'],
};

const anyOf = (parts) => `^(${parts.map((part) => part.replaceAll('.', '\\.')).join('|')})`;
const forbid = (name, from, to) => ({ name, severity: 'error', from, to });

const onlyImports = (name, from, allowed) => [
  forbid(
    name,
    { path: from },
    { path: '^(src|backends)/', pathNot: anyOf([...allowed, ...SHARED]), dependencyTypesNot: ['type-only'] },
  ),
  forbid(
    `${name} (types)`,
    { path: from },
    {
      path: '^(src|backends)/',
      pathNot: anyOf([...allowed, ...SHARED, ...SHARED_TYPES]),
      dependencyTypes: ['type-only'],
    },
  ),
];

module.exports = {
  forbidden: [
    forbid('no cycles', {}, { circular: true }),
    ...Object.entries(ARROWS).flatMap(([part, allowed]) =>
      onlyImports(`arrows of ${part}`, anyOf([part]), [part, ...allowed]),
    ),
    ...onlyImports('arrows of a driver', '^backends/([^/]+)/', ['backends/$1/', ...DRIVERS_MAY_USE]),
    forbid(
      'the agent reaches files and processes only through the sandbox',
      { path: anyOf(['src/tools/', 'src/agent/']) },
      { path: '^(node:)?(fs|fs/promises)$|^src/base/host/' },
    ),
    forbid(
      'only src/base/host/spawn.ts starts a process',
      { path: '^(src|backends)/', pathNot: anyOf(['src/base/host/spawn.ts']) },
      { path: '^(node:)?child_process$|(^|node_modules/)execa(/|$)' },
    ),
    forbid(
      'what front ends share knows no terminal',
      { path: anyOf(['src/slash/', 'src/mcp/']) },
      { path: '^src/cli/' },
    ),
    forbid('nothing below imports a front end', { path: anyOf([...ROOT, ...ENTRIES]) }, { path: anyOf(FRONT_ENDS) }),
    forbid(
      'front ends reach a backend only through the sandbox',
      { path: anyOf(FRONT_ENDS) },
      { path: anyOf(['backends/', 'src/shell/']), dependencyTypesNot: ['type-only'] },
    ),
    forbid(
      'a new part needs its arrows in .dependency-cruiser.cjs',
      { path: '^src/', pathNot: anyOf([...Object.keys(ARROWS), ...ROOT, ...FRONT_ENDS, ...ENTRIES]) },
      { path: '^(src|backends)/' },
    ),
    forbid('the product imports nothing of its tests', {}, { path: '^(test|bench)/' }),
  ],
  options: { doNotFollow: { path: 'node_modules' }, tsPreCompilationDeps: true },
};
