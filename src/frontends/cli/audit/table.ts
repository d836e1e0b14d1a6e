// This folder shows the audit log for `cordon audit`: as a terminal table (this file), as CSV (csv.ts) or as an HTML
// report (html.ts). filter.ts reads the flags that select the entries.

import type { AuditReport } from '../../../audit/query.ts';
import type { AuditEntry } from '../../../audit/types.ts';
import { digits, visible } from '../../../base/text/format.ts';
import {
  type AuditFinding,
  actionOf,
  caveatsOf,
  findingsOf,
  folderOf,
  labelOf,
  ranUnenforced,
  resultOf,
} from '../../shared/format/audit.ts';
import { paint } from '../../shared/format/paint.ts';

const HEADINGS = ['ID', 'WHEN', 'WHERE', 'RESULT'];
/** Widths come from the first entries alone, so that the rest can stream. */
const MEASURED_ENTRIES = 200;
const MAX_WIDTH = 40;
const MAX_COMMAND = 400;

export function* tableOf(report: AuditReport): Generator<string> {
  const widths = HEADINGS.map(({ length }) => length);
  let measured = 0;
  for (const entry of report.entries()) {
    for (const [column, { length }] of cellsOf(entry).entries()) {
      widths[column] = Math.min(MAX_WIDTH, Math.max(widths[column] ?? 0, length));
    }
    if (++measured === MEASURED_ENTRIES) break;
  }
  const padded = (cells: string[]): string[] => cells.map((cell, column) => cell.padEnd(widths[column] ?? 0));
  const indent = ' '.repeat((widths[0] ?? 0) + 2);

  yield measured ? `${paint('bold', [...padded(HEADINGS), 'COMMAND'].join('  '))}\n` : 'No entries match.\n';
  for (const entry of report.entries()) {
    const [id, when, where, result = ''] = padded(cellsOf(entry));
    yield `${id}  ${when}  ${where}  ${entry.blockedBy ? paint('red', result) : result}  ${commandOf(entry)}\n`;
    for (const finding of findingsOf(entry)) yield `${indent}${lineOf(finding)}\n`;
    if (entry.approvedBy) yield `${indent}└ approved by ${visible(entry.approvedBy)}\n`;
  }
  yield `\n${paint('dim', caveatsOf(report).map(visible).join('\n'))}\n`;
}

function cellsOf(entry: AuditEntry): string[] {
  const result = resultOf(entry) + (ranUnenforced(entry) ? ', unenforced' : '');
  return [String(entry.id), localTime(entry.time), `${entry.backend} ${folderOf(entry)}`, result].map(visible);
}

function localTime(iso: string): string {
  const time = new Date(iso);
  return new Date(time.getTime() - time.getTimezoneOffset() * 60_000).toISOString().slice(0, 19).replace('T', ' ');
}

/** The end is kept as well as the start, so that padding does not push a command out of sight. */
function commandOf(entry: AuditEntry): string {
  const text = actionOf(entry);
  if (text.length <= MAX_COMMAND * 1.25) return visible(text);
  const gap = paint('yellow', ` [${digits(text.length - MAX_COMMAND)} more characters: see --json] `);
  return visible(text.slice(0, MAX_COMMAND / 2)) + gap + visible(text.slice(-MAX_COMMAND / 2));
}

function lineOf(finding: AuditFinding): string {
  const { state, subject, inferred, rule, why } = finding;
  const what = [paint(state === 'blocked' ? 'red' : 'yellow', labelOf(finding))];
  if (subject) what.push(visible(subject));
  if (inferred) what.push('(inferred)');
  return `└ ${what.join(' ')}  ${paint('dim', visible(rule ? `rule ${rule}: ${why}` : why))}`;
}
