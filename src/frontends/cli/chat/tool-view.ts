import { stripVTControlCharacters } from 'node:util';
import type { ToolOutcome } from '../../../agent/tools/types.ts';
import { clipLine } from '../../../base/text/clip.ts';
import { counted, visible, visibleLines } from '../../../base/text/format.ts';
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

export function toolHeading(name: string, summary: string): string[] {
  const [first = '', ...rest] = firstLines(summary, MAX_LINES.summary, (line) => line);
  return ['', `${accent('●')} ${bold(visible(clipLine(name, 64)))} ${first}`, ...rest.map((line) => `    ${line}`)];
}

export function toolOutcome({ result, failed, diff, notices }: Omit<ToolOutcome, 'content'>, width: number): string[] {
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
