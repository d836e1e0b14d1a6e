import { describe, expect, test } from 'vitest';
import { checkExamples } from '../../src/policy/compile.ts';
import { FINDINGS } from '../../src/policy/effects.ts';
import { HANDLERS } from '../../src/policy/programs/handlers.ts';
import { PROGRAM_TABLES } from '../../src/policy/programs/table.ts';
import { BUILT_IN_RULES, Rulebook } from '../../src/policy/rules/rulebook.ts';
import { readRule } from '../../src/policy/rules/user-rule.ts';
import { compile, judgeWith, layer, stack } from './support.ts';

describe('the built-in data', () => {
  const book = new Rulebook(stack());

  test.each(BUILT_IN_RULES)('$id is valid and its examples hold', (rule) => {
    expect(readRule(rule, 'policies', new Map(), 'test')).toMatchObject({ why: rule.why, examples: rule.examples });
    expect(rule.examples.no_match).not.toHaveLength(0);
    checkExamples(book, [{ rule, source: 'policies' }]);
  });

  test('ids are unique, and every finding has a rule', () => {
    expect(new Set(BUILT_IN_RULES.map((rule) => rule.id)).size).toBe(BUILT_IN_RULES.length);
    expect(FINDINGS.filter((finding) => book.on(finding).length === 0)).toEqual([]);
  });

  test('each program is listed once, with known fields, roles and handlers', () => {
    const names = PROGRAM_TABLES.flatMap((table) => Object.keys(table).flatMap((key) => key.split(' ')));
    expect(names.filter((name, index) => names.indexOf(name) !== index)).toEqual([]);
    const field =
      /^((global_|optional_)?values|operands|last|first_given_by|(always_)?(reads|writes)|writes_here|folders|chdir|recursive|beside|wraps|joins|shell|code|elsewhere|prints|keeps_lines|handler|if|when)$/;
    const entries = PROGRAM_TABLES.flatMap(Object.values).flatMap((entry) => [entry, ...(entry.when ?? [])]);
    for (const entry of entries) {
      for (const key of Object.keys(entry)) expect(key).toMatch(field);
      expect(`${entry.operands ?? ''} ${entry.last ?? ''}`).toMatch(
        /^(read|write|folder|delete|destroy|alter|list|shell|skip| )*$/,
      );
    }
    expect(new Set(entries.flatMap((entry) => entry.handler ?? []))).toEqual(new Set(Object.keys(HANDLERS)));
  });
});

describe("a user's rules", () => {
  const withRules = (...rules) => judgeWith({ settings: { layers: [layer({ rules })] } });
  const deploy = {
    id: 'deploy',
    match: { program: 'shipit', subcommand: 'release', flags: ['--prod', '-p'] },
    decision: 'deny',
  };

  test.each([
    ['shipit release --prod', 'deny'],
    ['shipit --region eu release -vp', 'deny'],
    ['timeout 5 /opt/bin/shipit --prod=yes release', 'deny'],
    ['shipit release', 'allow'],
    ['shipit status release --prod', 'allow'],
    ['echo shipit release --prod', 'allow'],
  ])('%s: %s', (command, decision) => {
    expect(withRules(deploy).decide(command)).toBe(decision);
  });

  test('a built-in rule changes by its id and in no other way', () => {
    const allowAll = { id: 'mine', match: { program: 'git' }, decision: 'allow' };
    expect(withRules(allowAll).decide('git push -f')).toBe('ask');
    expect(withRules({ id: 'git-force-push', decision: 'deny' }).decide('git push -f')).toBe('deny');
    expect(withRules({ id: 'write-env', decision: 'allow' }).decide('touch .env')).toBe('allow');
    expect(withRules({ id: 'unknown-write', decision: 'ask' }).decide('touch "$F"')).toBe('ask');
  });

  test.each([
    [{ ...deploy, decision: 'block' }, 'rule deploy is not valid: `decision` must be one of allow, ask, deny'],
    [{ ...deploy, match: { programme: 'x' } }, 'unknown key `programme`'],
    [{ ...deploy, match: { flags: '-f' } }, 'needs a program'],
    [{ ...deploy, match: [] }, '`match` is empty'],
    [{ ...deploy, match: { program: 'x', flags: [-9] } }, 'flags in quotes'],
    [{ ...deploy, match: { program: 'x', text: '(' } }, 'not a regular expression'],
    [{ ...deploy, harms: ['cloud'] }, '`harms` must be one of'],
    [{ id: 'git-force-psuh', decision: 'allow' }, 'no earlier rule has this id'],
    [{ id: 'x', match: { program: 'x' } }, 'needs `decision`'],
    [null, 'must be a map'],
    [{ ...deploy, examples: { match: ['shipit release'] } }, 'does not match its example `shipit release`'],
    [{ ...deploy, examples: { no_match: ['shipit release -p'] } }, 'listed under no_match'],
  ])('%j is refused', (rule, message) => {
    const compiling = () => compile({ layers: [layer({ rules: [rule] })] });
    expect(compiling).toThrow(
      expect.objectContaining({ code: 'CONFIG', message: expect.stringMatching(/^config.yaml: /) }),
    );
    expect(compiling).toThrow(message);
  });
});
