import { usageLines } from '../../../model/usage-log.ts';
import type { Runtime } from '../../../runtime/index.ts';
import { priced, usageTable } from '../../shared/format/usage.ts';
import { parsePeriod } from '../audit/filter.ts';
import type { DefineCommand } from '../command.ts';
import { notice } from '../output.ts';
import { type Listing, withRuntime } from '../with-runtime.ts';

function showUsage({ store, settings }: Runtime, _: string[], { since }: { since?: string }): Listing {
  const from = since === undefined ? undefined : new Date(parsePeriod('--since', since).start);
  const items = priced(usageLines(store, from), settings.models.prices);
  if (items.length === 0) notice(`No model has been used${from ? ' in that time' : ' yet'}.`);
  return { items, text: items.length > 0 ? usageTable(items) : '' };
}

const define: DefineCommand = (command) =>
  command.option('--since <time>', 'from this time: 2h, 7d, today, 2025-03-31').action(withRuntime(showUsage));

export default define;
