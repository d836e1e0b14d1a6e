import { shorten, table } from '../../../base/text/format.ts';
import type { SandboxListing } from '../../../sessions/find-sandboxes.ts';
import { listSandboxes } from '../../../sessions/sessions.ts';
import type { CommonFlags, DefineCommand } from '../command.ts';
import { describeEnding, detachedJson } from '../exec/status.ts';
import { runtimeOptionsOf } from '../flags.ts';
import { notice, printJson, write } from '../output.ts';

const COMMAND_CHARS = 60;

function tables(listings: SandboxListing[]): string {
  const sandboxes = table([
    ['SESSION', 'ID', 'BACKEND', 'STATE', 'LAST USED', 'WORKSPACE'],
    ...listings.map(({ session, id, backend, state, usedAt, workspace }) =>
      [session, id, backend, state, usedAt?.replace(/\.\d+/, ''), workspace].map((cell) => cell ?? '-'),
    ),
  ]);
  const jobs = listings
    .flatMap((listing) => listing.jobs)
    .map(({ id, session, ending, startedAt, command }) => [
      id,
      session,
      describeEnding(ending),
      startedAt.replace(/\.\d+/, ''),
      shorten(command, COMMAND_CHARS),
    ]);
  return jobs.length
    ? `${sandboxes}\n${table([['JOB', 'SESSION', 'STATUS', 'STARTED', 'COMMAND'], ...jobs])}`
    : sandboxes;
}

const define: DefineCommand = (command) =>
  command.action(async () => {
    const flags = command.optsWithGlobals<CommonFlags>();
    const listings = await listSandboxes(runtimeOptionsOf(flags));
    if (flags.json)
      for (const listing of listings) await printJson({ ...listing, jobs: listing.jobs.map(detachedJson) });
    else if (listings.length) await write(tables(listings));
    else notice('There are no sessions or sandboxes.');
    if (listings.some(({ state }) => state === 'orphaned')) notice('`cordon gc` removes those that are orphaned.');
  });

export default define;
