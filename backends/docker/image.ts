import { mkdir, readFile, rename, writeFile } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import type { Container, ImageInspectInfo } from 'dockerode';
import * as z from 'zod/mini';
import { CordonError, type SandboxRequest } from '../kit.ts';
import { getText } from './archive.ts';
import { type Daemon, unless } from './daemon.ts';
import { labelsOf } from './labels.ts';

const contents = z.object({ shell: z.string(), passwd: z.string(), group: z.string() });

/** What must be known of an image before a container is made from it. */
export type Image = { name: string; id: string } & z.infer<typeof contents>;

async function findShell(container: Container, image: ImageInspectInfo): Promise<string | undefined> {
  const path = image.Config?.Env?.find((pair) => pair.startsWith('PATH='))?.slice('PATH='.length) ?? '';
  for (const folder of new Set(['/bin', '/usr/bin', ...path.split(':').filter((part) => part.startsWith('/'))])) {
    const answer = await container.infoArchive({ path: `${folder}/sh` }).catch(unless(404, 500));
    answer?.resume();
    if (answer) return `${folder}/sh`;
  }
  return undefined;
}

/** Reads the image's files through a container that never runs. */
async function lookInside(daemon: Daemon, name: string, image: ImageInspectInfo, request: SandboxRequest) {
  const container = await daemon.docker.createContainer({
    Image: image.Id,
    Entrypoint: ['sh'],
    Labels: labelsOf(request),
    NetworkDisabled: true,
  });
  try {
    const shell = await findShell(container, image);
    if (!shell) {
      throw new CordonError(
        'UNSUPPORTED',
        `The image ${name} has no shell, and Cordon runs commands with sh. Choose an image that has one, or add busybox to it.`,
      );
    }
    return { shell, passwd: await getText(container, '/etc/passwd'), group: await getText(container, '/etc/group') };
  } finally {
    await container.remove({ force: true, v: true }).catch(unless(404));
  }
}

/** Looking inside costs a quarter of a start, and an image's id never changes its meaning. */
async function remembered(file: string, look: () => Promise<z.infer<typeof contents>>) {
  try {
    return contents.parse(JSON.parse(await readFile(file, 'utf8')));
  } catch {
    const found = await look();
    const draft = `${file}.${crypto.randomUUID()}`;
    await mkdir(dirname(file), { recursive: true, mode: 0o700 });
    await writeFile(draft, JSON.stringify(found));
    await rename(draft, file);
    return found;
  }
}

/** Pulls the image if the daemon lacks it. */
export async function findImage(
  daemon: Daemon,
  name: string,
  request: SandboxRequest,
  signal?: AbortSignal,
): Promise<Image> {
  const inspect = () => daemon.docker.getImage(name).inspect();
  let image = await inspect().catch(unless(404));
  if (!image) {
    await (await import('./pull.ts')).pull(daemon, name, request, signal);
    image = await inspect();
  }
  const found = image;
  const file = join(request.cacheDir, 'docker', 'images', `${image.Id.replace(/\W/g, '-')}.json`);
  return { name, id: image.Id, ...(await remembered(file, () => lookInside(daemon, name, found, request))) };
}
