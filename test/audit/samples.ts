export const intent = (changes = {}) => ({
  policyHash: 'f00d',
  sandboxId: 'box1',
  session: null,
  backend: 'local',
  target: 'local',
  home: '/home/u',
  workspace: '/home/u/app',
  cwd: '/home/u/app',
  tool: 'terminal',
  command: 'npm test',
  writes: [],
  reads: [],
  hosts: [],
  verdict: { decision: 'allow', reasons: [] },
  approvedBy: null,
  enforced: { filesystem: true, network: false, processes: true },
  traced: false,
  ...changes,
});

export const outcome = (changes = {}) => ({
  status: 'exited',
  exitCode: 0,
  blockedBy: null,
  stopped: [],
  warnings: [],
  ...changes,
});

export const UNENFORCED = { filesystem: false, network: false, processes: false };

/** The arguments of `begin` for a write that the policy refused. */
export const denied = (path, changes = {}) => [
  intent({
    command: `echo key >> ${path}`,
    writes: [path],
    verdict: { decision: 'deny', reasons: [{ rule: 'protected-path', decision: 'deny', why: 'It holds keys.', path }] },
    ...changes,
  }),
  outcome({ status: 'blocked', exitCode: 126, blockedBy: 'policy' }),
];

export const stoppedWrite = (subject, inferred = true) =>
  outcome({
    exitCode: 1,
    blockedBy: 'os',
    stopped: [{ access: 'write', subject, rule: 'env-file', why: 'It holds secrets.', inferred }],
  });

export const seen = (changes = {}) => ({
  programs: [],
  writes: [],
  hosts: [],
  secrets: [],
  truncated: false,
  ...changes,
});
