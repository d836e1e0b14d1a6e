import { sha256 } from '../../../src/base/sha256.ts';
import type { FoundSandbox, SandboxRequest } from '../../contract.ts';

const LABEL = { owner: 'cordon-owner', id: 'cordon-id', session: 'cordon-session' };

const ownerHash = (owner: string): string => sha256(owner).slice(0, 12);

/** Known before the sandbox exists, so that it can be looked up after a create whose outcome is unclear. */
export function sandboxName({ owner, id }: Pick<SandboxRequest, 'owner' | 'id'>): string {
  return `cordon-${ownerHash(owner)}-${id}`;
}

/** The one label to list by. */
export const ownerLabel = (owner: string): Record<string, string> => ({ [LABEL.owner]: ownerHash(owner) });

export function sandboxLabels({ owner, id, session }: Pick<SandboxRequest, 'owner' | 'id' | 'session'>) {
  return { ...ownerLabel(owner), [LABEL.id]: id, ...(session === null ? {} : { [LABEL.session]: session }) };
}

/** Undefined unless the labels are this owner's: what is removed must not rest on a provider's filter alone. */
export function identifySandbox(
  labels: Record<string, string> | undefined,
  owner: string,
): Pick<FoundSandbox, 'id' | 'session'> | undefined {
  const id = labels?.[LABEL.id];
  return id && labels[LABEL.owner] === ownerHash(owner) ? { id, session: labels[LABEL.session] ?? null } : undefined;
}
