import { CordonError } from '../base/errors.ts';
import { Judge, NO_FACTS } from './judge.ts';
import { entriesOf } from './paths/guard.ts';
import { PathRules } from './paths/path-rules.ts';
import { effectsOf } from './read.ts';
import type { Rule } from './rules/rule.ts';
import type { Rulebook } from './rules/rulebook.ts';
import type { TargetPaths } from './types.ts';

const EXAMPLE_PLACE: TargetPaths = { home: '/home/user', workspace: '/home/user/project', temp: '/tmp' };

/** Each example is judged as if typed in the workspace. */
export function checkExamples(book: Rulebook, rules: { rule: Rule; source: string }[]): void {
  if (rules.length === 0) return;
  const place = EXAMPLE_PLACE;
  const judge = new Judge(book, new PathRules(book, place, entriesOf(book.rules, [], place), NO_FACTS), place);
  const fires = ({ id, decision }: Rule, script: string): boolean => {
    const { effects } = effectsOf({ kind: 'command', script }, { cwd: place.workspace, env: {} }, place);
    if (effects.some((effect) => effect.kind === 'run' && book.matching(effect).some((it) => it.id === id)))
      return true;
    const rulings = judge.rule({ effects, script }, NO_FACTS, { possibleHarms: [], grants: [] });
    if (rulings.some((ruling) => ruling.rule?.id === id)) return true;
    return (
      decision === 'allow' &&
      rulings.some(({ effect, path }) => effect.kind === 'path' && path && judge.pathRules.exempts(id, path))
    );
  };
  for (const { rule, source } of rules) {
    const missed = rule.examples?.match?.find((script) => !fires(rule, script));
    const caught = rule.examples?.no_match?.find((script) => fires(rule, script));
    if (missed === undefined && caught === undefined) continue;
    const problem =
      missed === undefined
        ? `matches \`${caught}\`, listed under no_match`
        : `does not match its example \`${missed}\``;
    throw new CordonError('CONFIG', `${source}: rule ${rule.id} ${problem}. Mend the rule's \`match\` or the example.`);
  }
}
