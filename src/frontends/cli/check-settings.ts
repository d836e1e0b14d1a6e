import { CordonError } from '../../base/errors.ts';
import type { Settings } from '../../config/settings.ts';
import { compilePolicy } from '../../policy/compile.ts';
import { configureDriver } from '../../runtime/drivers.ts';
import { notice } from './output.ts';

/** Checks what loading leaves to others: the policy's rules, and the options of the backend that a key belongs to. */
export async function checkSettings(settings: Settings, [section, name = '']: readonly string[]): Promise<void> {
  compilePolicy(settings.policy);
  const backend = section === 'backends' && Object.hasOwn(settings.backends, name) && settings.backends[name];
  if (!backend) return;
  try {
    await configureDriver(backend, settings.hostHome);
  } catch (error) {
    // A backend is written one key at a time, so it lacks some along the way.
    const isUnfinished =
      error instanceof CordonError && error.message.split('\n').every((line) => / is missing: /.test(line));
    if (!isUnfinished) throw error;
    notice(error.message);
  }
}
