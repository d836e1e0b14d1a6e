import * as z from 'zod/mini';
import { runProgram } from '../kit.ts';
import { type DockerHostContext, readClientConfig } from './endpoint.ts';

const HUB = 'https://index.docker.io/v1/';
const helperAnswer = z.object({ Username: z.string(), Secret: z.string() });

export type RegistryLogin = {
  serveraddress: string;
  username?: string;
  password?: string;
  identitytoken?: string;
  registrytoken?: string;
};

/** The name under which `docker login` files an image's registry. */
export function registryOf(image: string): string {
  const [first = '', ...rest] = image.split('/');
  const isHost = rest.length > 0 && /[.:]|^localhost$/.test(first);
  return isHost && !/^(index\.)?docker\.io$/.test(first) ? first : HUB;
}

const hostOf = (address: string) => address.replace(/^https?:\/\//, '').split('/')[0];

async function askHelper(name: string, serveraddress: string, host: DockerHostContext, warn: (text: string) => void) {
  const program = `docker-credential-${name}`;
  const ran = await runProgram(program, ['get'], {
    stdin: serveraddress,
    env: host.hostEnv,
    signal: AbortSignal.timeout(60_000),
  });
  const stdout = ran.stdout.toString();
  try {
    const { Username, Secret } = helperAnswer.parse(JSON.parse(stdout));
    if (Username === '<token>') return { serveraddress, identitytoken: Secret };
    return { serveraddress, username: Username, password: Secret };
  } catch {
    const hasNone = ran.code !== 0 && /credentials not found/i.test(stdout);
    if (!hasNone) warn(`${program} gave no login for ${serveraddress}, so the image is pulled without one.`);
    return undefined;
  }
}

/** What `docker login` saved for an image's registry. It goes to the daemon, and never into a container. */
export async function findLogin(
  image: string,
  host: DockerHostContext,
  warn: (text: string) => void,
): Promise<RegistryLogin | undefined> {
  const serveraddress = registryOf(image);
  const { auths, credHelpers, credsStore } = readClientConfig(host);
  const helper = credHelpers?.[serveraddress] ?? credsStore;
  if (helper) return askHelper(helper, serveraddress, host, warn);

  const saved = Object.entries(auths ?? {}).find(([address]) => hostOf(address) === hostOf(serveraddress))?.[1];
  if (!saved) return undefined;
  const [username, ...password] = Buffer.from(saved.auth ?? '', 'base64')
    .toString()
    .split(':');
  return {
    serveraddress,
    username,
    password: password.join(':'),
    identitytoken: saved.identitytoken ?? undefined,
    registrytoken: saved.registrytoken ?? undefined,
  };
}
