import { stripVTControlCharacters } from 'node:util';
import { isSummary } from '../../../agent/compaction.ts';
import { withoutAsides } from '../../../agent/conversations/conversations.ts';
import type { Tool, ToolOutcome } from '../../../agent/tools/types.ts';
import type { AgentEvent } from '../../../agent/types.ts';
import { clipLine } from '../../../base/text/clip.ts';
import { counted, visible, visibleLines } from '../../../base/text/format.ts';
import type { Message, ToolCall } from '../../../model/types.ts';
import { describeCompaction } from '../../shared/format/usage.ts';
import type { SlashReply } from '../../shared/slash/types.ts';
import { Answer } from './answer.ts';
import type { ChatScreen } from './screen.ts';
import { accent, bold, diffLine, dim, red, safeLines, wrapped, yellow } from './style.ts';

const MAX_LINES = { summary: 8, output: 10, diff: 60, message: 12 };
const MAX_LINE_CHARS = 400;
const BAR_WIDTH = 4;
const KEPT_OUTPUT_CHARS = 16_000;

function firstLines(text: string, count: number, style: (line: string) => string): string[] {
  const lines = safeLines(text);
  const rest = lines.length > count ? [dim(`… ${counted(lines.length - count, 'more line')}`)] : [];
  return [...lines.slice(0, count).map((line) => style(clipLine(line, MAX_LINE_CHARS))), ...rest];
}

/** The bar keeps a command's output from passing for Cordon's own words. */
const barred = (lines: readonly string[]): string[] => lines.map((line) => `  ${dim('│')} ${line}`);

function toolHeading(name: string, summary: string): string[] {
  const [first = '', ...rest] = firstLines(summary, MAX_LINES.summary, (line) => line);
  return ['', `${accent('●')} ${bold(visible(clipLine(name, 64)))} ${first}`, ...rest.map((line) => `    ${line}`)];
}

function toolOutcome({ result, failed, diff, notices }: Omit<ToolOutcome, 'content'>, width: number): string[] {
  const message = (text: string, style: (line: string) => string): string[] =>
    firstLines(text, MAX_LINES.message, style).flatMap((line) => wrapped(line, width - BAR_WIDTH));
  const exitCode = Number(result.exit_code);
  return barred([
    ...(diff ? firstLines(diff, MAX_LINES.diff, diffLine) : []),
    ...notices.flatMap((text) => message(text, yellow)),
    ...(failed ? message(String(result.error), red) : []),
    ...(!failed && exitCode ? [red(`exit ${exitCode}`)] : []),
  ]);
}

/** The end of a running command's output, in bounded memory. */
export class OutputTail {
  #text = '';
  #lineEnds = 0;

  add(text: string): void {
    for (let at = text.indexOf('\n'); at >= 0; at = text.indexOf('\n', at + 1)) this.#lineEnds++;
    this.#text = (this.#text + text).slice(-KEPT_OUTPUT_CHARS);
  }

  lines(): string[] {
    if (!this.#text) return [];
    const shown = this.#text.replace(/\n$/, '').split('\n').slice(-MAX_LINES.output);
    const hidden = this.#lineEnds + (this.#text.endsWith('\n') ? 0 : 1) - shown.length;
    return barred([...(hidden > 0 ? [`… ${counted(hidden, 'earlier line')}`] : []), ...shown.map(settled)].map(dim));
  }
}

/** A progress bar leaves its last state. */
function settled(line: string): string {
  const last = stripVTControlCharacters(line).split('\r').findLast(Boolean) ?? '';
  return visibleLines(clipLine(last, MAX_LINE_CHARS)).replaceAll('\t', '    ');
}

const MAX_MESSAGE_LINES = 20;
const REPLAYED_MESSAGES = 30;

/** What has been said and done, as the person sees it. */
export class Transcript {
  readonly #screen: ChatScreen;
  #answer = new Answer();
  #output: OutputTail | undefined;

  constructor(screen: ChatScreen) {
    this.#screen = screen;
  }

  /** What is still arriving. */
  preview(width: number): string[] {
    return this.#output?.lines() ?? this.#answer.preview(width);
  }

  say(text: string, style: (line: string) => string = dim): void {
    const lines = safeLines(text).flatMap((line) => wrapped(line, this.#screen.width));
    this.#screen.print(['', ...lines.map(style)]);
  }

  userMessage(text: string): void {
    const lines = safeLines(text);
    const shown = lines.slice(0, MAX_MESSAGE_LINES).map((line, index) => `${accent(index ? ' ' : '›')} ${bold(line)}`);
    const rest = lines.length - shown.length;
    this.#screen.print(['', ...shown, ...(rest > 0 ? [dim(`  … ${counted(rest, 'more line')}`)] : [])]);
  }

  reply({ text, layout }: Extract<SlashReply, { text: string }>): void {
    if (layout === 'diff') this.#screen.print(['', ...safeLines(text).map(diffLine)]);
    else this.say(text, (line) => line);
  }

  show(event: AgentEvent): void {
    switch (event.type) {
      case 'text':
        this.#screen.print(this.#answer.add(event.text, this.#screen.width));
        break;
      case 'tool_output':
        this.#output?.add(event.text);
        this.#screen.requestRender();
        break;
      case 'tool_start':
        this.settle();
        this.#screen.print(toolHeading(event.call.name, event.summary));
        this.#output = new OutputTail();
        break;
      case 'tool_result':
        if (!this.#output) this.show({ type: 'tool_start', call: event.call, summary: '' });
        this.settle();
        this.#screen.print(toolOutcome(event, this.#screen.width));
        break;
      case 'retry':
        this.settle();
        this.say(event.why, yellow);
        break;
      case 'compaction':
        this.settle();
        this.say(describeCompaction(event));
        break;
    }
  }

  /** Nothing more will come of the answer or the output under way. */
  settle(): void {
    this.#screen.print([...this.#answer.end(this.#screen.width), ...(this.#output?.lines() ?? [])]);
    this.#answer = new Answer();
    this.#output = undefined;
  }

  /** The end of a stored conversation, without the tools' output. */
  replay(messages: readonly Message[], tools: readonly Tool[]): void {
    const earlier = messages.length - REPLAYED_MESSAGES;
    if (earlier > 0) this.say(`… ${counted(earlier, 'earlier message')}`);
    const answered = new Set(messages.flatMap((message) => (message.role === 'tool' ? message.toolCallId : [])));
    for (const message of messages.slice(-REPLAYED_MESSAGES)) {
      if (message.role === 'user') this.#replayRequest(message.content);
      if (message.role !== 'assistant') continue;
      this.show({ type: 'text', text: message.content });
      this.settle();
      for (const call of message.toolCalls) {
        const notices = answered.has(call.id) ? [] : ['Cut off, so its outcome is unknown. It will not be run again.'];
        const outcome = toolOutcome({ result: {}, failed: false, notices }, this.#screen.width);
        this.#screen.print([...toolHeading(call.name, summaryOf(call, tools)), ...outcome]);
      }
    }
  }

  /** Cordon's own words to the model are stored as the user's, and must not be shown as theirs. */
  #replayRequest(content: string): void {
    if (isSummary(content)) this.say('… a summary stands for the messages before these');
    else if (withoutAsides(content)) this.userMessage(withoutAsides(content));
  }
}

function summaryOf(call: ToolCall, tools: readonly Tool[]): string {
  try {
    return String(tools.find(({ name }) => name === call.name)?.summarize?.(JSON.parse(call.arguments)) ?? '');
  } catch {
    // The arguments are as the model sent them, unchecked.
    return '';
  }
}
