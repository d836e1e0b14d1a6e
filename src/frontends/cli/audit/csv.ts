import type { AuditReport } from '../../../audit/query.ts';
import type { AuditEntry } from '../../../audit/types.ts';
import { visible, visibleLines } from '../../../base/text/format.ts';
import { commandLineOf, findingsOf } from '../../shared/format/audit.ts';

type Value = string | number | boolean | null | string[];

const blockedSubjects = (entry: AuditEntry, onlyInferred = false): string[] =>
  findingsOf(entry).flatMap(({ state, subject, inferred }) =>
    state === 'blocked' && subject && (inferred || !onlyInferred) ? subject : [],
  );

const COLUMNS: Record<string, (entry: AuditEntry) => Value> = {
  id: (entry) => entry.id,
  time: (entry) => entry.time,
  user: (entry) => entry.user,
  machine: (entry) => entry.machine,
  backend: (entry) => entry.backend,
  target: (entry) => entry.target,
  session: (entry) => entry.session,
  cwd: (entry) => entry.cwd,
  tool: (entry) => entry.tool,
  command: (entry) => entry.command,
  decision: (entry) => entry.verdict.decision,
  status: (entry) => entry.status,
  exitCode: (entry) => entry.exitCode,
  blockedBy: (entry) => entry.blockedBy,
  approvedBy: (entry) => entry.approvedBy,
  rules: (entry) => findingsOf(entry).flatMap(({ rule }) => rule ?? []),
  blocked: (entry) => blockedSubjects(entry),
  inferred: (entry) => blockedSubjects(entry, true),
  warnings: (entry) => entry.warnings.map(({ path }) => path),
  writes: (entry) => entry.writes,
  reads: (entry) => entry.reads,
  hosts: (entry) => entry.hosts,
  enforcedFilesystem: (entry) => entry.enforced.filesystem,
  enforcedNetwork: (entry) => entry.enforced.network,
  enforcedProcesses: (entry) => entry.enforced.processes,
  traced: (entry) => entry.traced,
  workspace: (entry) => entry.workspace,
  sandboxId: (entry) => entry.sandboxId,
  policyHash: (entry) => entry.policyHash,
  refusedByWatcher: (entry) => entry.stopped.flatMap(({ subject, byWatcher }) => (byWatcher ? subject : [])),
  whyUntraced: (entry) => entry.whyUntraced ?? null,
  startedBy: (entry) => entry.startedBy ?? null,
  job: (entry) => entry.origin.job ?? null,
  commit: (entry) => entry.origin.commit ?? null,
  conversation: (entry) => entry.origin.conversation ?? null,
  agent: (entry) => entry.origin.agent ?? null,
  observedPrograms: (entry) => entry.observed?.programs.map(({ argv }) => commandLineOf(argv)) ?? null,
  observedWrites: (entry) => entry.observed?.writes ?? null,
  observedHosts: (entry) => entry.observed?.hosts ?? null,
  observedTruncated: (entry) => entry.observed?.truncated ?? null,
};

/** Also after `;`, a tab or a line break: a spreadsheet that expects other separators starts a new cell there. */
const FORMULA_START = /(^ *|[;\t\n]"*)(?=[=+\-@＝＋－＠])/g;

export function* csvOf(report: AuditReport): Generator<string> {
  const columns = Object.values(COLUMNS);
  yield `${Object.keys(COLUMNS).join(',')}\r\n`;
  for (const entry of report.entries()) yield `${columns.map((read) => cellOf(read(entry))).join(',')}\r\n`;
}

function cellOf(value: Value): string {
  if (value === null) return '';
  if (typeof value === 'number' || typeof value === 'boolean') return String(value);
  const shown = typeof value === 'string' ? visibleLines(value) : [...new Set(value)].map(visible).join('\n');
  const text = shown.replace(FORMULA_START, "$1'");
  return /[",;\t\n]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text;
}
