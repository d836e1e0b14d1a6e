import type { Finding } from '../../../../backends/contract.ts';
import type { Settings } from '../../../config/settings.ts';
import { diagnose, tryBackend } from '../../../doctor/diagnosis.ts';
import { openRuntime, type RuntimeOptions } from '../../../runtime/index.ts';
import type { Guide } from './guide.ts';

const works = (findings: readonly Finding[]): boolean => findings.every(({ level }) => level !== 'error');

/** The last finding of a backend that works says what it confines. */
async function tryOut(backend: string, options: RuntimeOptions, guide: Guide): Promise<'confined' | 'open' | 'broken'> {
  const findings = (await diagnose({ ...options, backend })).filter(
    ({ about, level }) => about === 'backend' || level === 'error',
  );
  for (const { about, ...finding } of findings) guide.tell(finding);
  if (!works(findings)) return 'broken';
  return findings.at(-1)?.level === 'ok' ? 'confined' : 'open';
}

/** It pulls nothing and runs nothing. */
async function hasDocker(options: RuntimeOptions): Promise<boolean> {
  await using runtime = await openRuntime({ ...options, backend: 'docker' });
  return works(await tryBackend(runtime));
}

/** The backend in force, unless nobody chose it and Docker confines what it cannot. Undefined when none works. */
export async function pickBackend(settings: Settings, options: RuntimeOptions, guide: Guide, isChosen: boolean) {
  const { name } = settings.backend;
  const state = await tryOut(name, options, guide);
  const kept = state === 'broken' ? undefined : name;
  if (state === 'confined' || isChosen || !(await hasDocker(options))) return kept;
  if (!(await guide.confirm('Docker is running, and would confine commands. Use it? It may pull an image.')))
    return kept;
  return (await tryOut('docker', options, guide)) === 'broken' ? kept : 'docker';
}
