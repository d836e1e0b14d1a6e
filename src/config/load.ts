import { existsSync } from 'node:fs';
import { isAbsolute, join } from 'node:path';
import type { Environment } from '../base/environment.ts';
import { CordonError } from '../base/errors.ts';
import { recordedFolders, tempFolderOf } from '../base/host/writable.ts';
import { isWithin } from '../base/paths.ts';
import type { PolicyLayer } from '../policy/types.ts';
import { type Choice, resolveBackends } from './backends.ts';
import { HeldFiles } from './held-files.ts';
import { resolveHome } from './home.ts';
import { findSite, type Site } from './locations.ts';
import type { MachinePolicy } from './machine.ts';
import { mergePolicy, mergeSections } from './merge.ts';
import { unique } from './plain.ts';
import { refuseMissingProfile } from './profile.ts';
import type { Part } from './project.ts';
import { steeringLayers } from './protect-skills.ts';
import type { LoadOptions, Settings } from './settings.ts';
import type { Source } from './source.ts';
import type { TextFile } from './text-file.ts';
import { driverModulesOf } from './trust.ts';
import { realPathOf } from './workspace.ts';

// Everything that needs yaml or zod is imported only once there is a file to read.

/** For Cordon's own use and its tests. No flag or variable may reach these. */
export type Internals = {
  machineFile?: string;
  /** Stands in for the file at its path, to try an edit before it is saved. */
  unsaved?: TextFile;
};

type Read = { sources: Source[]; restrictions?: PolicyLayer[]; ignoredDrivers?: string[]; machine?: MachinePolicy };

function checkHome(site: Site, { profile, distrustWorkspace }: LoadOptions): void {
  refuseMissingProfile(profile, site.home);
  const isInCheckout = distrustWorkspace && isWithin(site.workspace, realPathOf(site.home));
  if (isInCheckout && ['config.yaml', '.env', 'trusted.json'].some((name) => existsSync(join(site.home, name)))) {
    throw new CordonError(
      'CONFIG',
      `Cordon's home, ${site.home}, is inside the workspace, so whoever wrote the checkout could have changed it. ` +
        'Set CORDON_HOME to a folder outside.',
    );
  }
}

const withNotices = (part: Part, notices: string[]): Part => ({ ...part, source: { ...part.source, notices } });

/** A change that is held back cannot loosen the policy, but there is no reason to wait with what tightens it. */
async function heldTightenings([top, ...below]: TextFile[], site: Site, held: HeldFiles): Promise<Part[]> {
  const later = held.laterVersions(site.projectFile);
  const isBelowChanged = below.some(({ path }) => held.laterVersions(path).length > 0);
  const versions = later.length === 0 && top && isBelowChanged ? [top] : later;
  if (versions.length === 0) return [];
  const { tighteningOf } = await import('./project.ts');
  return (await Promise.all(versions.map((file) => tighteningOf(file, site)))).flat();
}

/** A sandbox of a folder above may have made this one a workspace, with `git init`, to be rid of that folder's config. */
async function inheritedParts(site: Site, held: HeldFiles): Promise<Part[]> {
  const outer = recordedFolders(site.env).filter(
    (folder) =>
      folder !== site.workspace &&
      isWithin(folder, site.workspace) &&
      !isWithin(folder, site.hostHome) &&
      folder !== tempFolderOf(site.env),
  );
  const parts: Part[] = [];
  for (const path of outer.map((folder) => join(folder, 'cordon.yaml'))) {
    const file = held.read(path);
    if (!file) continue;
    const notice = `What ${path} restricts applies here too, since its sandboxes can write this folder. To do without it, name the workspace with --workspace.`;
    const found = await (await import('./project.ts')).tighteningOf(file, { ...site, read: held.read });
    parts.push(...found.map((part) => withNotices(part, [notice])));
  }
  return parts;
}

async function readSources(site: Site, options: LoadOptions, internals: Internals, held: HeldFiles): Promise<Read> {
  const { machineFile = '/etc/cordon/policy.yaml', unsaved } = internals;
  const textOf = (path: string, allowPipe = false): TextFile | undefined =>
    path === unsaved?.path ? unsaved : held.read(path, { allowPipe });
  const surroundings = { ...site, read: held.read };
  const read: Read = { sources: [] };

  const machine = textOf(machineFile);
  if (machine) read.machine = (await import('./machine.ts')).parseMachinePolicy(machine, site.hostHome);

  const user = textOf(site.userConfigFile);
  if (user) read.sources.push(await (await import('./source.ts')).fileSource(user, surroundings));

  const isNamed = Boolean(options.configFile);
  const project = isNamed || !options.distrustWorkspace ? textOf(site.projectFile, isNamed) : undefined;
  if (isNamed && !project) {
    throw new CordonError('CONFIG', `The config file ${site.projectFile} does not exist. Check the path.`);
  }
  const parts: Part[] = [];
  if (project && !(user && project.path === user.path))
    parts.push(await (await import('./project.ts')).projectSource(project, surroundings, options));
  const [own] = parts;
  read.ignoredDrivers = own?.ignoredDrivers;
  const tightenings = await heldTightenings(own?.source.files ?? [], site, held);
  // Of a file that has only appeared, the user hears as of any other that is not trusted.
  parts.push(...tightenings.map((part) => (own ? withNotices(part, []) : part)));
  const isVouchedFor = isNamed || options.workspace !== undefined || (own && !own.restrictions);
  if (!isVouchedFor && !options.distrustWorkspace) parts.push(...(await inheritedParts(site, held)));
  read.sources.push(...parts.map(({ source }) => source));
  read.restrictions = parts.flatMap(({ restrictions }) => restrictions ?? []);

  if (options.config)
    read.sources.push((await import('./source.ts')).inlineSource(options.config, site.here, surroundings));
  return read;
}

function chooseBackend({ sources, machine }: Read, env: Environment, options: LoadOptions): Choice {
  if (options.backend !== undefined) return { name: options.backend, from: options.backendFrom ?? '--backend' };
  const source = sources.findLast(({ config }) => config.terminal?.backend);
  const isInline = options.config !== undefined && source === sources.at(-1);
  if (env.CORDON_BACKEND && !isInline) return { name: env.CORDON_BACKEND, from: 'CORDON_BACKEND' };
  const name = source?.config.terminal?.backend;
  if (source && name) return { name, from: `${source.locate(['terminal', 'backend'])}: terminal.backend` };
  return { name: machine?.defaultBackend ?? 'local', from: machine?.files[0]?.path ?? 'the default' };
}

/** A config under the other common spelling would otherwise be passed over in silence. */
function misnamedFiles(site: Site, options: LoadOptions): string[] {
  return [site.userConfigFile, ...(options.configFile || options.distrustWorkspace ? [] : [site.projectFile])]
    .map((path) => ({ path, other: path.replace(/yaml$/, 'yml') }))
    .filter(({ other }) => existsSync(other))
    .map(({ path, other }) => `${other} is not read. Rename it to ${path}.`);
}

function secretNamesOf({ models, gateway }: Pick<Settings, 'models' | 'gateway'>): string[] {
  const connections = [models.main, models.approval, models.compression, ...Object.values(models.providers)];
  return [gateway.telegram.tokenEnv, ...connections.flatMap((connection) => connection?.keyEnv ?? [])];
}

export async function loadSettings(options: LoadOptions = {}, internals: Internals = {}): Promise<Settings> {
  const held = new HeldFiles(options.env ?? process.env);
  const found = findSite(options);
  const workspace = options.workspace === undefined ? held.workspaceOf(found.here) : undefined;
  const site = workspace ? findSite({ ...options, workspace }) : found;
  checkHome(site, options);
  const read = await readSources(site, options, internals, held).catch((cause: unknown) => {
    // The message may be about a text that is no longer in the file.
    if (!(cause instanceof CordonError) || held.notices.length === 0) throw cause;
    throw new CordonError(cause.code, [cause.message, ...held.notices].join('\n'), { cause });
  });
  const { sources, restrictions, machine } = read;

  const dotenvFiles = [site.home, ...sources.flatMap(({ env, baseDir }) => (env && options.configFile ? baseDir : []))];
  const digested = [
    ...dotenvFiles.map((folder) => join(folder, '.env')),
    ...sources.flatMap((source) => driverModulesOf(source, site.hostHome)),
  ];
  // A changed driver takes its config's trust with it, so it is not among those that are in use.
  held.refuseChanged([...digested, ...(read.ignoredDrivers ?? [])]);

  const borrowed: Record<string, string> = Object.assign({}, ...sources.map((source) => source.env));
  const env = { ...borrowed, ...site.env };
  const sections = mergeSections(sources, site.hostHome);
  const { backend, configured } = resolveBackends(sources, chooseBackend(read, env, options), {
    ...site,
    extraDrivers: options.extraDrivers ?? [],
  });
  const ownPaths = [
    resolveHome({ env: options.env ?? process.env }),
    site.home,
    ...[...sources, ...(machine ? [machine] : [])].flatMap(({ files }) => files.map((file) => file.path)),
    ...configured.map(({ type }) => type).filter((type) => isAbsolute(type)),
  ].filter((path) => !/^\/(dev|proc)\//.test(path) || path.startsWith('/dev/shm/'));

  const policy = mergePolicy(sources, env, options.defaultPack ?? 'default');
  policy.layers.push(...steeringLayers(site.home, sections.skills.externalDirs));

  const settings: Settings = {
    home: site.home,
    userConfigFile: site.userConfigFile,
    hostHome: site.hostHome,
    workspace: site.workspace,
    cwd: site.cwd,
    env,
    secretNames: unique([...site.dotenvNames, ...Object.keys(borrowed), ...secretNamesOf(sections)]),
    ...sections,
    backend,
    backends: Object.fromEntries(configured.map((each) => [each.name, each])),
    policy: {
      ...policy,
      ...(restrictions?.length ? { restrictions } : {}),
      ownPaths: unique([
        ...ownPaths,
        // Protecting a link does nothing for the file that it leads to.
        ...ownPaths.map(realPathOf),
        ...[realPathOf(join(site.home, '.env'))].filter(
          (path) => !isWithin(realPathOf(site.home), path) && existsSync(path),
        ),
      ]),
    },
    sandboxPinned: false,
    readFrom: () => [
      ...unique([site.userConfigFile, ...sources.flatMap(({ files }) => files.map(({ path }) => path))]).map(
        (path) => ({ kind: 'text' as const, path }),
      ),
      ...unique(digested).map((path) => ({ kind: 'digest' as const, path })),
    ],
    notices: [
      ...site.notices,
      ...held.notices,
      ...misnamedFiles(site, options),
      ...unique(sources.flatMap((source) => source.notices)),
    ],
  };
  return machine ? machine.pin(settings) : settings;
}
