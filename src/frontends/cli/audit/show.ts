// One entry in full, for `cordon audit show`. Each value has one line, so no text from a command can pass for a field.
import type { AuditEntry } from '../../../audit/types.ts';
import { visible } from '../../../base/text/format.ts';
import {
  actionOf,
  commandLineOf,
  findingsOf,
  NOT_ALL_LISTED,
  originPartsOf,
  remarksOf,
  resultOf,
} from '../../shared/format/audit.ts';
import { paint } from '../../shared/format/paint.ts';
import { describeFinding, localTime } from './table.ts';

type Field = [label: string, ...lines: (string | false | null | undefined)[]];

const LABEL_WIDTH = 14;

export function entryInFull(entry: AuditEntry): string {
  const { observed, verdict, blockedBy, exitCode } = entry;
  const enforced = Object.entries(entry.enforced).flatMap(([name, isOn]) => (isOn ? name : []));
  const programs = (observed?.programs ?? []).map(
    ({ argv, cwd }) => commandLineOf(argv) + (cwd === entry.cwd ? '' : `  (in ${cwd})`),
  );
  const seen = (lines: string[] = []): string[] => (observed && lines.length === 0 ? ['none'] : lines);
  const about = linesOf([
    ['Entry', String(entry.id)],
    ['Command', ...actionOf(entry).split('\n')],
    ['Result', resultOf(entry) + (blockedBy === 'os' && exitCode !== null ? `, exit ${exitCode}` : '')],
    ['Began', `${localTime(entry.time)} (${entry.time})`],
    ['User', `${entry.user} on ${entry.machine}`],
    ['Tool', entry.tool],
    ...originPartsOf(entry).map(([name, value]): Field => [name.replace(/^./, (first) => first.toUpperCase()), value]),
    ['Backend', `${entry.backend} (${entry.target}), sandbox ${entry.sandboxId}`],
    ['Session', entry.session],
    ['Workspace', entry.workspace],
    ['Folder', entry.cwd],
    ['Enforced', enforced.join(', ') || 'nothing'],
    ['Verdict', `${verdict.decision}, under policy ${entry.policyHash}`],
    ['Approved by', entry.approvedBy],
    ['Not watched', entry.whyUntraced],
    ['Note', ...remarksOf(entry)],
  ]);
  const unstopped = (all: string[]) => all.filter((each) => !entry.stopped.some(({ subject }) => subject === each));
  const named = linesOf([
    ['Writes named', ...unstopped(entry.writes)],
    ['Reads named', ...unstopped(entry.reads)],
    ['Hosts named', ...unstopped(entry.hosts)],
  ]);
  const watched = linesOf([
    ['Ran', ...seen(programs)],
    ['Wrote', ...seen(observed?.writes)],
    ['Contacted', ...seen(observed?.hosts)],
    ['Secrets used', ...(observed?.secrets ?? [])],
    ['Note', observed?.truncated && NOT_ALL_LISTED],
  ]);
  const findings = findingsOf(entry).map((finding) => `${describeFinding(finding)}\n`);
  return [about, findings.join(''), named, watched].filter(Boolean).join('\n');
}

function linesOf(fields: Field[]): string {
  return fields
    .flatMap(([label, ...lines]) =>
      lines
        .filter((line) => typeof line === 'string')
        .map((line, index) => `${paint('dim', (index ? '' : label).padEnd(LABEL_WIDTH))}${visible(line)}\n`),
    )
    .join('');
}
