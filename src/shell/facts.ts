import { CordonError, codeOf } from '../base/errors.ts';
import { quote } from '../base/text/quote.ts';
import type { PathFact, ShellState, TargetFacts, TargetQuery } from '../policy/types.ts';
import { compact } from './script-text.ts';
import resolveScript from './scripts/resolve.sh';
import type { ScriptOptions, Shell } from './shell.ts';

const FUNCTIONS = compact(resolveScript);
const KINDS: readonly PathFact['kind'][] = ['file', 'directory', 'other', 'missing'];

export const hasQuestions = ({ paths, tracked, programs }: TargetQuery): boolean =>
  paths.length + tracked.length + programs.length > 0;

/** Asks the target, in one round trip. */
export async function gatherFacts(
  shell: Shell,
  questions: TargetQuery,
  state: ShellState,
  options: Pick<ScriptOptions, 'signal'> = {},
): Promise<TargetFacts> {
  const calls = [
    ...questions.paths.map((path) => ['path', path]),
    ...questions.tracked.map((path) => ['tracked', path]),
    ...questions.programs.map((name) => ['program', name, state.env.PATH ?? '', state.cwd]),
  ];
  // A shell ends a word at a NUL, which `$'\0'` can put in a path.
  const lines = calls.map((words) => words.map((word) => quote(word.split('\0', 1)[0] ?? '')).join(' '));
  const run = (): ReturnType<Shell['script']> => shell.script([FUNCTIONS, ...lines].join('\n'), options);
  // Looking changes nothing, so unlike a command it can be repeated on a new shell.
  const { stdout, stderr } = await run().catch((error: unknown) =>
    codeOf(error) === 'BACKEND_FAILED' ? run() : Promise.reject(error),
  );

  const fields = stdout.toString().split('\0').slice(0, -1).reverse();
  const broken = (): never => {
    throw new CordonError('BACKEND_FAILED', `The target could not resolve paths. ${stderr}`.trim());
  };
  const field = (): string => fields.pop() ?? broken();
  const fact = (): PathFact => {
    const [real, entry, kind] = [field(), field(), field()];
    return { real, entry, kind: KINDS.find((known) => known === kind) ?? broken() };
  };
  return {
    paths: new Map(questions.paths.map((path) => [path, fact()])),
    tracked: new Set(questions.tracked.filter(() => field() === '0')),
    programs: new Map(questions.programs.map((name) => [name, fact().real] as const).filter(([, real]) => real)),
  };
}
