import type { ClientCapabilities, ElicitRequestFormParams } from '@modelcontextprotocol/server';
import type { ApprovalAnswer, ApprovalRequest } from '../../approval/types.ts';
import { CordonError } from '../../base/errors.ts';
import { approvalChoices, renderApproval } from '../shared/format/approval.ts';

/** Shows the person a form, and gives what they filled in. Undefined when they declined. */
export type Elicit = (
  form: ElicitRequestFormParams,
  signal: AbortSignal,
) => Promise<Record<string, unknown> | undefined>;

/** A client that names no mode means forms. */
export function showsForms({ elicitation }: ClientCapabilities = {}): boolean {
  return elicitation !== undefined && (elicitation.form !== undefined || elicitation.url === undefined);
}

function cannotAsk({ grant }: ApprovalRequest): CordonError {
  const patterns = grant.map((pattern) => JSON.stringify(pattern)).join(' and ');
  const allowlist = patterns ? `, or add ${patterns} to \`command_allowlist\` in Cordon's config` : '';
  return new CordonError(
    'UNSUPPORTED',
    'this MCP client does not support elicitation, so the user cannot be asked and nothing was done. ' +
      `The user can do it themselves with \`cordon exec\`${allowlist}.`,
  );
}

export async function askForApproval(request: ApprovalRequest, elicit: Elicit | undefined): Promise<ApprovalAnswer> {
  if (!elicit) throw cannotAsk(request);
  // A client may preselect the first.
  const choices: ApprovalAnswer[] = ['deny', ...approvalChoices(request).filter((choice) => choice !== 'deny')];
  const filled = await elicit(
    {
      message: renderApproval(request),
      requestedSchema: {
        type: 'object',
        properties: { answer: { type: 'string', title: 'Allow?', enum: choices } },
        required: ['answer'],
      },
    },
    request.signal,
  );
  return choices.find((choice) => choice === filled?.answer) ?? 'deny';
}
