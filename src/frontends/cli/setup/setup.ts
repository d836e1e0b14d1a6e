import { existsSync } from 'node:fs';
import { mkdir, mkdtemp, realpath, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { CordonError } from '../../../base/errors.ts';
import { setValue } from '../../../config/edit.ts';
import { type ConfigLocations, findLocations } from '../../../config/locations.ts';
import { defined, valueAt } from '../../../config/plain.ts';
import { readOrEmpty } from '../../../config/text-file.ts';
import { parseYaml } from '../../../config/yaml-document.ts';
import type { RuntimeOptions } from '../../../runtime/index.ts';
import { readSettings } from '../../../runtime/runtime.ts';
import { planHermesImport } from '../../import/hermes.ts';
import { findHermesHome } from '../../import/plan.ts';
import type { CommonFlags } from '../command.ts';
import { interruptSignal, loadOptionsOf } from '../flags.ts';
import { notice, printJson, progress } from '../output.ts';
import { askPerson } from '../prompt.ts';
import { pickBackend } from './backend.ts';
import { Guide } from './guide.ts';
import { pickModel } from './model.ts';
import { saveKeys, saveModel } from './save.ts';

type Flags = CommonFlags & { provider?: string; baseUrl?: string; keyEnv?: string; model?: string };

async function offerImport(locations: ConfigLocations, guide: Guide): Promise<void> {
  try {
    const from = findHermesHome(undefined, locations);
    if (!(await guide.confirm(`Hermes Agent is set up in ${from}. Bring its settings and keys over?`))) return;
    const plan = await planHermesImport(from, locations);
    await plan.apply();
    const fix = '`cordon import hermes --dry-run` lists what was left out.';
    guide.tell({ level: 'ok', text: `Imported from ${from}:\n  ${plan.carried.join('\n  ') || 'nothing new'}`, fix });
    for (const text of plan.warnings) guide.tell({ level: 'warning', text });
  } catch (error) {
    if (!(error instanceof CordonError) || error.code === 'CANCELLED') throw error;
    if (error.code !== 'NOT_FOUND') guide.tell({ level: 'warning', text: `Nothing was imported. ${error.message}` });
  }
}

async function configure(flags: Flags, file: string, options: RuntimeOptions & { signal: AbortSignal }, guide: Guide) {
  const settings = await readSettings(options);
  const { provider, baseUrl, keyEnv, model } = flags;
  const picked = await pickModel(defined({ provider, baseUrl, keyEnv, model }), {
    settings,
    guide,
    signal: options.signal,
  });
  if (picked && Object.keys(picked.keys).length > 0) {
    guide.tell({
      level: 'ok',
      text: `The key is in ${await saveKeys(settings.home, picked.keys)}, which only you can read.`,
    });
  }
  if (picked) await saveModel(file, settings.models.main, picked.choice);

  const saved = valueAt(parseYaml(readOrEmpty(file)).value, ['terminal', 'backend']);
  const { name, options: own } = settings.backend;
  const isChosen = Boolean(flags.backend ?? saved) || name !== 'local' || Object.keys(own).length > 0;
  const backend = await pickBackend(settings, options, guide, isChosen);
  // CORDON_BACKEND is for one shell, so it does not replace what is saved.
  if (backend && (flags.backend || !saved)) await setValue(file, ['terminal', 'backend'], backend);
  return { model: picked?.choice.model ?? null, backend: backend ?? null };
}

export async function setUp(flags: Flags): Promise<void> {
  if (!flags.yes && !(process.stdin.isTTY && process.stderr.isTTY)) {
    throw new CordonError('UNSUPPORTED', 'Setup has no terminal to ask on. Pass --yes to take what it finds.');
  }
  const guide = new Guide(!flags.yes);
  const signal = interruptSignal();
  const locations = findLocations(loadOptionsOf(flags));
  const file = flags.config ? locations.projectFile : locations.userConfigFile;
  await mkdir(locations.home, { recursive: true, mode: 0o700 });
  if (!flags.config && !existsSync(file)) await offerImport(locations, guide);

  // The profile is what is set up, so neither this folder nor its cordon.yaml plays a part.
  const scratch = await realpath(await mkdtemp(join(tmpdir(), 'cordon-setup-')));
  const options = {
    ...loadOptionsOf(flags),
    ...(!flags.config && { workspace: scratch, cwd: scratch }),
    ...(guide.canAsk && { onQuestion: askPerson }),
    onProgress: progress,
    signal,
  };
  const result = await configure(flags, file, options, guide).finally(() =>
    rm(scratch, { recursive: true, force: true }),
  );
  const ok = result.model !== null && result.backend !== null;
  if (flags.json) await printJson({ ok, file, ...result, findings: guide.findings });
  const command = flags.profile ? `cordon -p ${flags.profile}` : 'cordon';
  notice(ok ? `Saved in ${file}. Run \`${command}\` in a project to start.` : 'Only what worked was saved.');
  process.exitCode = ok ? 0 : 1;
}
