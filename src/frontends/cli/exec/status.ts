import type { DetachedCommand } from '../../../sessions/detached/records.ts';

export function describeEnding(ending: DetachedCommand['ending']): string {
  return ending?.status === 'exited' ? `exited ${ending.exitCode}` : (ending?.status.replace('_', ' ') ?? 'running');
}

export function detachedJson({ id, session, command, startedAt, auditId, ending }: DetachedCommand): object {
  return {
    job: id,
    session,
    command,
    startedAt,
    auditId,
    status: ending?.status ?? 'running',
    exitCode: ending?.exitCode ?? null,
  };
}
