import type { Question } from '../../../backends/contract.ts';
import type { ApprovalAnswer, OnApproval } from '../../approval/types.ts';
import { visibleLines } from '../../base/text/format.ts';
import { approvalChoices, renderApproval } from '../shared/format/approval.ts';
import { askOnTerminal as converseOnTerminal } from './prompt-terminal.ts';

export { hasTerminal } from './prompt-terminal.ts';

/** A word or its first letter, and then Enter: one stray key never answers. */
function choose<Word extends string>(line: string, words: readonly Word[]): Word | undefined {
  const typed = line.trim().toLowerCase();
  return words.find((word) => typed === word || typed === word[0]);
}

export type AskOnTerminal = typeof converseOnTerminal;

const PLAIN_ANSWERS = { yes: 'once', no: 'deny' } as const satisfies Record<string, ApprovalAnswer>;

/** The same questions and answers, wherever they are shown. */
export function prompts(askOnTerminal: AskOnTerminal) {
  /** False when there is no terminal. */
  async function confirm(text: string): Promise<boolean> {
    const answer = await askOnTerminal({
      intro: `${visibleLines(text)} `,
      question: '[y]es or [n]o: ',
      accept: (line) => choose(line, ['yes', 'no']),
    });
    return answer === 'yes';
  }

  /** A confirmation resolves to `yes`, and a secret to its text. Undefined is a refusal, or no terminal. */
  async function askPerson({ kind, text }: Question): Promise<string | undefined> {
    if (kind === 'confirm') return (await confirm(text)) ? 'yes' : undefined;
    const question = `${visibleLines(text).trimEnd()} `;
    return (await askOnTerminal({ question, secret: true, accept: (line) => line })) || undefined;
  }

  const promptForApproval: OnApproval = async (request) => {
    const choices = approvalChoices(request);
    const answer = await askOnTerminal({
      intro: `\n${renderApproval(request)}\n`,
      question: `Allow? ${choices.map((word) => `[${word[0]}]${word.slice(1)}`).join(', ')}, then Enter: `,
      accept(line) {
        const plain = choose(line, ['yes', 'no']);
        return plain ? PLAIN_ANSWERS[plain] : choose(line, choices);
      },
      signal: request.signal,
    });
    return answer ?? 'deny';
  };

  return { confirm, askPerson, promptForApproval };
}

export const { confirm, askPerson, promptForApproval } = prompts(converseOnTerminal);
