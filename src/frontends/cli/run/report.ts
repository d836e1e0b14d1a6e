import type { AgentEvent, AgentResult } from '../../../agent/types.ts';
import { clipLine } from '../../../base/text/clip.ts';
import { counted, digits, visible, visibleLines } from '../../../base/text/format.ts';
import { paint } from '../../shared/format/paint.ts';
import { describeCompaction } from '../../shared/format/usage.ts';
import { notice, progress, write } from '../output.ts';

const MAX_DIFF_LINES = 60;

/** A model's text, safe for a terminal, with one line end. */
export function printableReply(text: string): string {
  return `${visibleLines(text.replaceAll('\r\n', '\n').trimEnd())}\n`;
}

const dim = (text: string): string => paint('dim', text, process.stderr);

/** Only on a terminal, where the line is rewritten in place. */
function showLatest(text: string): void {
  if (process.stderr.isTTY)
    progress(
      text
        .slice(-500)
        .trimEnd()
        .split(/[\r\n]/)
        .at(-1) ?? '',
    );
}

function formatDiff(diff: string): string {
  const lines = printableReply(diff).trimEnd().split('\n');
  const shown = lines.slice(0, MAX_DIFF_LINES).map((line) => {
    const colour = line.startsWith('+') ? 'green' : line.startsWith('-') ? 'red' : 'dim';
    return `  ${paint(colour, clipLine(line, 300), process.stderr)}\n`;
  });
  const rest = lines.length - shown.length;
  return shown.join('') + (rest > 0 ? `  ${dim(`and ${counted(rest, 'more line')}`)}\n` : '');
}

function indented(style: 'red' | 'yellow', text: string): string {
  return `${paint(style, printableReply(clipLine(text, 1000)).trimEnd().replace(/^/gm, '  '), process.stderr)}\n`;
}

function formatOutcome({ result, failed, diff, notices }: Extract<AgentEvent, { type: 'tool_result' }>): string {
  const news = notices.map((text) => indented('yellow', text)).join('');
  if (failed) return news + indented('red', String(result.error));
  if (diff) return news + formatDiff(diff);
  return news + (result.exit_code ? `  ${dim(`exit ${Number(result.exit_code)}`)}\n` : '');
}

/** Shows the work on stderr. What the model says last is its answer, which is the caller's to print. */
export function progressReporter(): (event: AgentEvent) => Promise<void> | undefined {
  let said = '';
  let started: string | undefined;

  function heading(name: string, summary: string): string {
    const remark = said.trim() ? printableReply(said) : '';
    said = '';
    return `${remark}${paint('cyan', `> ${visible(name)}`, process.stderr)} ${visible(clipLine(summary, 300))}\n`;
  }

  return (event) => {
    switch (event.type) {
      case 'text':
        said += event.text;
        return void showLatest(said);
      case 'retry':
        said = '';
        return void notice(event.why);
      case 'tool_start':
        started = event.call.id;
        return write(heading(event.call.name, event.summary), process.stderr);
      case 'tool_output':
        return void showLatest(event.text);
      case 'tool_result':
        return write(
          (started === event.call.id ? '' : heading(event.call.name, '')) + formatOutcome(event),
          process.stderr,
        );
      case 'compaction':
        return void notice(describeCompaction(event));
      case 'usage':
        return undefined;
    }
  };
}

export function closingLine({ status, limit, turns, usage }: AgentResult, conversationId: string): string {
  const cached = usage.cachedTokens > 0 ? ` (${digits(usage.cachedTokens)} cached)` : '';
  const cost = `${counted(turns, 'turn')}, ${usage.estimated ? 'about ' : ''}${digits(usage.inputTokens)} tokens in${cached}, ${digits(usage.outputTokens)} out.`;
  if (status === 'completed') return cost;
  const why = {
    turns: 'Stopped at the turn limit (--max-turns)',
    tokens: 'Stopped at the token budget (--token-budget)',
  };
  return `${limit ? why[limit] : 'Interrupted'}: ${cost} To go on: cordon run --resume ${conversationId} 'go on'`;
}
