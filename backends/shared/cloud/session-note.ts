// What the host knows of a named session's sandbox.
import { readFile, rename, rm, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { CordonError, codeOf, messageOf } from '../../../src/base/errors.ts';
import { withLock } from '../../../src/base/store/lock.ts';
import type { SandboxRequest } from '../../contract.ts';

/** The marker is missing until the sandbox is ready. */
type Note = { network: string; marker?: string | undefined };

const fileOf = ({ stateDir }: SandboxRequest): string => join(stateDir, 'cloud.json');
const describeNetwork = ({ network }: SandboxRequest): string =>
  Array.isArray(network) ? `[${network.toSorted().join(', ')}]` : network;

/**
 * One process at a time makes or wakes a session's sandbox. So none removes what another is making, or wakes it with
 * files that another has since moved on from.
 */
export function inSessionTurn<Result>(
  request: SandboxRequest,
  signal: AbortSignal,
  work: () => Promise<Result>,
): Promise<Result> {
  return request.session === null ? work() : withLock(`${fileOf(request)}.lock`, work, signal);
}

async function readNote(request: SandboxRequest): Promise<Note | undefined> {
  try {
    return JSON.parse(await readFile(fileOf(request), 'utf8'));
  } catch (cause) {
    if (codeOf(cause) === 'ENOENT') return undefined;
    const fix = `Restore it, or run \`cordon stop ${request.session}\`.`;
    throw new CordonError('STORE', `Cannot read ${fileOf(request)}: ${messageOf(cause)}. ${fix}`, { cause });
  }
}

/** The marker, if the session has had a sandbox. It refuses a network other than the one that the provider enforces. */
export async function recallSession(request: SandboxRequest): Promise<string | undefined> {
  const { session } = request;
  const note = session === null ? undefined : await readNote(request);
  if (!note || note.network === describeNetwork(request)) return note?.marker;
  throw new CordonError(
    'CONFIG',
    `The sandbox of session ${session} was made with policy.network ${note.network}, not ${describeNetwork(request)}. ` +
      `Set it back, use another session, or run \`cordon stop ${session}\`.`,
  );
}

/** Call it in the session's turn. */
export async function rememberSession(request: SandboxRequest, marker: string | undefined): Promise<void> {
  if (request.session === null) return;
  const note: Note = { network: describeNetwork(request), marker };
  await writeFile(`${fileOf(request)}.new`, JSON.stringify(note));
  await rename(`${fileOf(request)}.new`, fileOf(request));
}

export async function forgetSession(request: SandboxRequest): Promise<void> {
  if (request.session !== null) await rm(fileOf(request), { force: true });
}
