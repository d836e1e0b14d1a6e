// Recognises a tool call that a model wrote into its text, as happens when the server has no parser for the model's
// format. Such a call is never run: the text may only quote something that the model has read.
import { parseObject } from '../model/sendable.ts';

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
