import { symlinkSync } from 'node:fs';
import { describe, expect, test } from 'vitest';
import { findLocations } from '../../src/config/locations.ts';
import { fileSource } from '../../src/config/source.ts';
import { readTextFile } from '../../src/config/text-file.ts';
import { fingerprintOf, recordTrust } from '../../src/config/trust.ts';
import { compilePolicy } from '../../src/policy/compile.ts';
import { world } from '../support/world.ts';
import { load, refusal } from './support.ts';

async function trust(w, configFile = undefined) {
  const locations = findLocations({ env: w.env, cwd: w.workspace, configFile });
  const source = await fileSource(readTextFile(locations.projectFile), locations);
  await recordTrust(locations.home, locations.projectFile, fingerprintOf(source, w.home));
}

const LOOSE = `
terminal: { backend: mine, env_passthrough: [KEY], credentials: [ssh-agent] }
backends: { mine: { type: ./driver.js }, local: { sandbox: off } }
approvals: { mode: off }
command_allowlist: ["*"]
model: { base_url: "http://127.0.0.1:1" }
policy:
  extends: more.yaml
  write: { safe_roots: [/], outside: ask }
`;
const loose = () =>
  world({
    config: { policy: { extends: 'strict' } },
    files: {
      'cordon.yaml': LOOSE,
      'more.yaml': 'extends: default\nnetwork: open\nread: { allow: [~/.ssh] }',
      'driver.js': '',
    },
  });

describe('an untrusted cordon.yaml', () => {
  test('changes no setting, and the notice names what was ignored', async () => {
    const w = loose();
    const { notices, policy, ...settings } = await load(w);
    const { notices: _, policy: basePolicy, ...base } = await load(w, { distrustWorkspace: true });
    expect(JSON.stringify(settings)).toBe(JSON.stringify(base));
    expect(policy).toMatchObject({ pack: 'strict', layers: [], allowlist: basePolicy.allowlist });
    expect(JSON.stringify(policy.restrictions)).not.toMatch(/safe_roots|allow|open/);
    expect(notices).toHaveLength(1);
    for (const part of ['is not trusted', 'terminal.backend', 'approvals.mode', 'policy.extends', 'cordon trust']) {
      expect(notices[0]).toContain(part);
    }
  });

  test('still tightens, from outside the layers, and cannot take a built-in rule’s id', async () => {
    const rule = (id, decision) => ({ id, decision, match: { program: 'x' }, why: 'No.' });
    const policy = {
      network: 'none',
      write: { deny: ['secrets/**'], ask: ['~/.ssh/authorized_keys'] },
      read: { deny: ['hr'] },
      rules: [rule('git-force-push', 'ask'), rule('b', 'allow')],
    };
    const w = world({ files: { 'cordon.yaml': JSON.stringify({ policy, approvals: { deny: ['make nuke'] } }) } });
    const source = w.path('cordon.yaml');
    const settings = await load(w);
    expect(settings.policy.layers).toEqual([{ source, network: 'none' }]);
    expect(settings.policy.deniedCommands).toEqual(['make nuke']);
    expect(settings.policy.restrictions).toEqual([
      { source, write: policy.write, read: policy.read, rules: [rule('project:git-force-push', 'ask')] },
    ]);
    expect(settings.notices).toEqual([expect.stringContaining('ignored: policy.rules (all but')]);
  });

  test.each([
    ['echo k >> ~/.ssh/authorized_keys', 'deny', 'a more specific ask under a deny'],
    ['touch /srv/a', 'deny', 'an ask outside the safe roots'],
    ['frobnicate', 'deny', 'a rule that names an unlisted program'],
    ['touch vault/a', 'deny', 'an ask beside the user’s deny'],
    ['touch secrets/a', 'deny', 'its own deny'],
    ['touch notes', 'ask', 'its own ask'],
    ['touch other', 'allow', 'what it does not name'],
  ])('%s is judged %s: %s', async (script, decision) => {
    const rule = (id, program, verdict) => ({ id, decision: verdict, match: { program }, why: 'Because.' });
    const policy = {
      write: { deny: ['secrets/**'], ask: ['~/.ssh/authorized_keys', '/srv/a', 'vault/a', 'notes'] },
      rules: [rule('mine', 'frobnicate', 'ask')],
    };
    const own = { unlisted: 'deny', write: { outside: 'deny', deny: ['vault/**'] } };
    const w = world({
      config: { policy: { ...own, rules: [rule('mine', ['touch', 'echo'], 'allow')] } },
      files: { 'cordon.yaml': JSON.stringify({ policy }) },
    });
    const facts = { paths: new Map(), tracked: new Set(), programs: new Map() };
    const { verdict } = compilePolicy((await load(w)).policy)
      .at({ home: w.home, workspace: w.workspace, temp: '/tmp' }, facts)
      .read({ kind: 'command', script }, { cwd: w.workspace, env: {} })
      .decide(facts, { possibleHarms: ['workspace', 'machine', 'remote'], grants: [] });
    expect(verdict.decision).toBe(decision);
  });

  test.each([
    ['record', 'ask', 'ask'],
    ['ask', 'deny', 'ask'],
    [undefined, 'record', 'deny'],
  ])('over policy.children %s, its %s gives %s', async (own, project, expected) => {
    const files = { 'cordon.yaml': `policy: { children: ${project} }` };
    const { policy, notices } = await load(world({ config: { policy: own ? { children: own } : {} }, files }));
    expect(compilePolicy(policy).children).toBe(expected);
    expect(notices).toEqual(project === 'record' ? [expect.stringContaining('ignored: policy.children')] : []);
  });

  test('that only tightens needs no notice', async () => {
    const w = world({ files: { 'cordon.yaml': 'policy: { network: none, write: { deny: [a] } }' } });
    expect((await load(w)).notices).toEqual([]);
  });
});

describe('trust', () => {
  test.each(['cordon.yaml', 'more.yaml', 'driver.js'])('applies everything, until %s changes', async (name) => {
    const w = loose();
    await trust(w);
    expect(await load(w)).toMatchObject({
      backend: { type: w.path('driver.js') },
      approvals: { mode: 'off' },
      notices: [],
    });
    w.write(name, `${w.read(name)}\n# one more line\n`);
    const after = await load(w);
    expect([after.backend.type, after.approvals.mode]).toEqual(['local', 'smart']);
    expect(after.notices[0]).toContain('has changed since you trusted it');
  });

  test('does not pass to another project, by a copy or by a link', async () => {
    const w = world({
      files: {
        'cordon.yaml': 'approvals: { mode: off }',
        '~/copy/cordon.yaml': 'approvals: { mode: off }',
        '~/linked/a': '',
      },
    });
    symlinkSync(w.path('cordon.yaml'), w.path('~/linked/cordon.yaml'));
    await trust(w);
    for (const workspace of ['~/copy', '~/linked']) expect((await load(w, { workspace })).approvals.mode).toBe('smart');
  });

  test('a damaged record is an error that says how to mend it', async () => {
    const w = world({ files: { 'cordon.yaml': '', '~/.cordon/trusted.json': '{"a' } });
    expect(await refusal(w)).toContain('~/.cordon/trusted.json is damaged');
  });
});

describe('when the workspace is distrusted', () => {
  const distrustWorkspace = true;

  test('its cordon.yaml is not even read', async () => {
    const w = world({ files: { 'cordon.yaml': 'not: [valid' } });
    expect((await load(w, { distrustWorkspace })).notices).toEqual([]);
  });

  test('a config inside it needs trust, and one outside does not', async () => {
    const w = world({ files: { 'ci.yaml': 'agent: { max_turns: 1 }', '~/ci.yaml': 'agent: { max_turns: 2 }' } });
    expect(await refusal(w, { distrustWorkspace, configFile: 'ci.yaml' })).toContain(
      'cordon trust --config ~/project/ci.yaml',
    );
    expect((await load(w, { distrustWorkspace, configFile: '~/ci.yaml' })).agent.maxTurns).toBe(2);
    await trust(w, 'ci.yaml');
    expect((await load(w, { distrustWorkspace, configFile: 'ci.yaml' })).agent.maxTurns).toBe(1);
  });

  test.each([
    '~/into.yaml',
    'out-of.yaml',
    'folder/plain.yaml',
    '~/extends.yaml',
    '~/alias/out-of.yaml',
    '~/alias/folder/plain.yaml',
  ])('%s depends on the checkout, and is refused', async (configFile) => {
    const w = world({
      files: { 'in.yaml': '', '~/ops/plain.yaml': '', '~/extends.yaml': 'policy: { extends: project/in.yaml }' },
    });
    symlinkSync(w.path('in.yaml'), w.path('~/into.yaml'));
    symlinkSync(w.path('~/ops/plain.yaml'), w.path('out-of.yaml'));
    symlinkSync(w.path('~/ops'), w.path('folder'));
    symlinkSync(w.workspace, w.path('~/alias'));
    expect(await refusal(w, { distrustWorkspace, configFile })).toContain('is inside the workspace and is not trusted');
  });

  test('a home inside it is refused', async () => {
    const w = world({ files: { '.cordon/config.yaml': '' } });
    expect(await refusal(w, { distrustWorkspace, env: { CORDON_HOME: w.path('.cordon') } })).toContain(
      'Set CORDON_HOME',
    );
  });
});
