import { queryAudit } from '../../../../audit/query.ts';
import type { AuditEntry } from '../../../../audit/types.ts';
import { CordonError } from '../../../../base/errors.ts';
import { clip } from '../../../../base/text/clip.ts';
import { table } from '../../../../base/text/format.ts';
import { actionOf, findingsOf, labelOf, resultOf } from '../../format/audit.ts';
import type { SlashCommand } from '../types.ts';

const DEFAULT_COUNT = 20;
const MAX_ACTION_CHARS = 300;

function rowsOf(entry: AuditEntry): string[][] {
  const approval = entry.approvedBy ? `, approved by ${entry.approvedBy}` : '';
  return [
    [String(entry.id), resultOf(entry) + approval, clip(actionOf(entry), MAX_ACTION_CHARS)],
    ...findingsOf(entry).map((each) => [
      '',
      '',
      `└ ${[labelOf(each), each.subject ?? []].flat().join(' ')}: ${each.why}`,
    ]),
  ];
}

export const auditCommand: SlashCommand = {
  name: 'audit',
  usage: '[blocked] [COUNT]',
  summary: 'show what was recorded in this conversation',
  suggest: () => ['blocked'],
  run(args, { conversation }) {
    const [isValid, blocked, count = DEFAULT_COUNT] = /^(?:--)?(blocked)?\s*([1-9]\d{0,2})?$/.exec(args) ?? [];
    if (isValid === undefined) {
      throw new CordonError('INVALID_ARGUMENT', 'Write /audit, /audit blocked, or either with a count up to 999.');
    }
    const { runtime, sandboxIds, opened } = conversation;
    const entries: AuditEntry[] = [];
    // Other people's conversations share the store, as on a gateway.
    for (const entry of queryAudit(runtime.store, { since: opened, blocked: Boolean(blocked) }).entries()) {
      if (sandboxIds.includes(entry.sandboxId) && entries.push(entry) > Number(count)) entries.shift();
    }
    if (entries.length === 0) return { text: `Nothing has been ${blocked ? 'blocked' : 'recorded'} yet.` };
    return { text: table([['ID', 'RESULT', 'ACTION'], ...entries.flatMap(rowsOf)]), layout: 'columns' };
  },
};
