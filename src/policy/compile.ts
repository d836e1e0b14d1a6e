import manifest from '../../package.json' with { type: 'json' };
import { sha256 } from '../base/sha256.ts';
import { checkExamples } from './examples.ts';
import { narrowest } from './hosts.ts';
import { Judge } from './judge.ts';
import { changeOf, judgementOf } from './judgement.ts';
import { anchorOf, entriesOf, type GuardEntry, withLinks } from './paths/guard.ts';
import { normalise } from './paths/path.ts';
import { PathRules, rootsOf } from './paths/path-rules.ts';
import { bothProtections, protectionsOf } from './paths/protections.ts';
import { effectsOf } from './read.ts';
import { rankOf } from './rules/rule.ts';
import { Rulebook } from './rules/rulebook.ts';
import type { BoundPolicy, Policy, PolicySettings, TargetPaths } from './types.ts';

/** Throws CONFIG for a rule that is not valid or whose examples fail. */
export function compilePolicy(settings: PolicySettings): Policy {
  const books = [settings, ...(settings.machine ? [settings.machine] : [])].map((stack) => new Rulebook(stack));
  for (const book of books) checkExamples(book, book.written);
  const known = new Map<string, GuardEntry[]>();
  const entries = (book: Rulebook, place: TargetPaths): GuardEntry[] => {
    const key = `${books.indexOf(book)}\0${place.home}\0${place.workspace}`;
    if (!known.has(key)) known.set(key, entriesOf(book.rules, settings.ownPaths, place));
    return known.get(key) ?? [];
  };
  return {
    hash: hashOf(settings),
    network: narrowest(books.map((book) => book.network)),
    requiresSandbox: books.some((book) => book.requiresSandbox),
    protections: (place) =>
      books.map((book) => protectionsOf(entries(book, place), rootsOf(book, place))).reduce(bothProtections),
    anchors(place) {
      const named = books.flatMap((book) => [...rootsOf(book, place), ...entries(book, place).map(anchorOf)]);
      const all = [place.home, place.workspace, place.temp, ...(place.containerMounts ?? []), ...named];
      return [...new Set(all)].filter((path) => path !== '/' && !/^\/(dev|proc)(\/|$)/.test(path));
    },
    at(place, anchors) {
      const pathRulesOf = (book: Rulebook): PathRules =>
        new PathRules(book, place, withLinks(entries(book, place), anchors), anchors);
      return bound(
        books.map((book) => new Judge(book, pathRulesOf(book), place)),
        place,
      );
    },
  };
}

function bound(judges: Judge[], place: TargetPaths): BoundPolicy {
  return {
    read(action, shell) {
      const seen = effectsOf(action, shell, place);
      const subject = { effects: seen.effects, script: action.kind === 'command' ? action.script : '' };
      const asked = { paths: new Set<string>(), tracked: new Set<string>(), programs: new Set<string>() };
      for (const judge of judges) judge.ask(subject, asked);
      return {
        questions: { paths: [...asked.paths], tracked: [...asked.tracked], programs: [...asked.programs] },
        decide: (facts, circumstances) =>
          judgementOf(
            judges.flatMap((judge) => judge.rule(subject, facts, circumstances)),
            seen,
          ),
      };
    },
    objection(given, access) {
      const path = normalise(given);
      const [rule] = judges
        .flatMap(({ pathRules }) => [
          pathRules.protection(path, access)?.rule,
          access === 'write' ? pathRules.outside(path) : undefined,
        ])
        .filter((it) => it !== undefined)
        .sort((a, b) => rankOf(b.decision) - rankOf(a.decision));
      if (!rule || rule.decision === 'allow') return undefined;
      return { rule: rule.id, decision: rule.decision, why: rule.why, path, change: changeOf(rule, access) };
    },
  };
}

/** Of what decides verdicts, and not of where it was written. The version stands for the built-in packs. */
function hashOf(settings: PolicySettings): string {
  const content = JSON.stringify(settings, (key, value) =>
    key === 'source' || key === 'ownPaths' ? undefined : value,
  );
  return sha256(`${manifest.version}\n${content}`).slice(0, 16);
}
