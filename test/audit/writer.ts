// A process that appends COUNT entries to the store in HOME once its stdin ends, and prints each id that it got.
import { readFileSync, writeSync } from 'node:fs';
import { openAuditLog } from '../../src/audit/log.ts';
import { openStore } from '../../src/base/store/store.ts';
import { intent, outcome } from './samples.ts';

const [home, count] = process.argv.slice(2);
// Loaded now, so that the processes meet at the store, and while this one can still read the package.
openStore(process.env.WARM_HOME).close();
if (process.getuid() === 0 && process.env.AS_USER) process.setuid(Number(process.env.AS_USER));
writeSync(2, 'ready\n');
readFileSync(0);
try {
  const store = openStore(home);
  const log = openAuditLog(store, { redact: (text) => text, notice() {} });
  for (let done = 0; done < Number(count); done += 1) {
    const id = log.begin(intent({ sandboxId: store.id }));
    writeSync(1, `${id}\n`);
    log.finish(id, outcome());
  }
  store.close();
} catch (error) {
  writeSync(2, `${error.code}: ${error.message}\n`);
  process.exitCode = 1;
}
