import { CordonError } from '../base/errors.ts';
import { parseObject } from '../model/sendable.ts';

// Replies that end a turn without being an answer: what the model is told, and what the person is told.

type UselessReply = {
  /** Follows the model's name in a sentence. */
  what: string;
  /** Sent to the model as the user's next message. */
  correction: string;
  fix: string;
};

/** Stands for an empty reply in the history, since endpoints refuse one, and some refuse a missing one too. */
export const NO_REPLY = '[No reply.]';

const EMPTY: UselessReply = {
  what: 'gave no answer and called no tool',
  correction: '[Your reply was empty. Go on with the task: call a tool, or give your answer.]',
  fix: 'Try again, or use another model.',
};

const WRITTEN_CALL: UselessReply = {
  what: 'wrote a tool call as text, which is never run',
  correction:
    '[You wrote a tool call as text, so it was not run. Make it a real tool call. ' +
    'If it was only an example, answer again with each of its lines starting with "> ".]',
  fix:
    'Use a model that can call tools, and have the server parse its calls: ' +
    '--jinja for llama.cpp, or --enable-auto-tool-choice and --tool-call-parser for vLLM.',
};

/** For a finished reply with no tool call. `start` is what came before it, if it goes on from one that was cut off. */
export function whyUseless(content: string, start: string, tools: readonly string[]): UselessReply | undefined {
  // A model may copy the mark from its history.
  if (!content.trim() || content.trim() === NO_REPLY) return EMPTY;
  return hasWrittenCall(start + content, tools) ? WRITTEN_CALL : undefined;
}

export function noAnswerError(model: string, { what, fix }: UselessReply, tries: number): CordonError {
  return new CordonError('MODEL', `The task is not finished: after ${tries} tries, ${model} still ${what}. ${fix}`);
}

// Recognises a tool call that a model wrote into its text, as happens when the server has no parser for the model's
// format. Such a call is never run: the text may only quote something that the model has read.

const NAME_KEY = 'name|tool|tool_name|function|action|recipient_name';
const ARGUMENTS_KEY = 'arguments|parameters|params|args|input|tool_input|action_input';

/** What the model families put around a call, whichever tool it names. */
const CALL_MARKUP = new RegExp(
  [
    /<(?:[\w-]+:)?(?:tool_calls?|tool_use|tool_code|function_calls?|toolcall)>\s*(?:[{[<]|[\w.-]+\s*[\n<({]|$)/,
    /<function=[\w.-]+>|<(?:\S{1,12})?invoke name=/,
    /\[(?:TOOL_CALLS|TOOL_REQUEST)\]\s*(?:[{[]|[\w.-]+[{[])/,
    /<[|｜](?:python_tag|tool[_▁]call)|\bto=functions\.\w/,
  ]
    .map(({ source }) => source)
    .join('|'),
  'i',
);

const FENCED = /^ *```[^\n]*\n(.*?)^ *```/gms;

/** Forms that are a call only because they name one of the tools. */
function namesTool(text: string, prose: string, tool: string): boolean {
  const named = `["'](?:${NAME_KEY})["']\\s*:\\s*["'](?:functions\\.)?${tool}["']`;
  const anywhere = [
    `${named}\\s*,\\s*["'](?:${ARGUMENTS_KEY})["']\\s*:`,
    `\\}"?\\s*,\\s*${named}\\s*\\}`,
    `\\{\\s*"tool(?:_name)?"\\s*:\\s*"${tool}"`,
    `<(?:function=|invoke name="|tool_name>|tool_call>\\s*)${tool}\\b`,
  ];
  const asLine = [
    `<${tool}(?:>\\s*[<{]| \\w+=")`,
    `\\[?${tool}\\((?:\\w+ ?=|\\{)`,
    `${tool}\\s*\\{\\s*"`,
    `Action: ${tool}\\s+Action Input:`,
  ];
  return new RegExp(anywhere.join('|')).test(text) || new RegExp(`^ *(?:${asLine.join('|')})`, 'm').test(prose);
}

/** The whole reply is a call in JSON, perhaps of a tool that the model made up. */
function isCallObject(text: string, tools: readonly string[]): boolean {
  const { id, type, ...fields } = parseObject(text.replace(/^\[(.*)\]$/s, '$1')) ?? {};
  const keys = Object.keys(fields).sort().join();
  if (keys === 'name') return tools.includes(String(fields.name));
  return keys === 'arguments,name' || keys === 'tool_calls' || keys === 'function_call';
}

/** A call in a block quote, or in a code span within a sentence, is taken for an example. */
export function hasWrittenCall(reply: string, tools: readonly string[]): boolean {
  const whole = reply.trim();
  // A reply that is one piece of code says nothing about that code.
  const bare = (/^```[^\n]*\n((?:(?!```).)*)```$/s.exec(whole) ?? /^`([^`]+)`$/.exec(whole))?.[1]?.trim() ?? whole;
  const text = bare.replace(/^ *>.*$/gm, '').replace(/(?<!`)`[^`\n]+`(?!`)/g, '');
  const prose = text.replace(FENCED, '');
  if (CALL_MARKUP.test(prose) || isCallObject(bare, tools)) return true;
  return (
    tools.length > 0 && namesTool(text, prose, `(?:${tools.map((name) => name.replace(/\W/g, '\\$&')).join('|')})`)
  );
}
