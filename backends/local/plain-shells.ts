import { existsSync } from 'node:fs';
import {
  type Channel,
  foldersLeftOut,
  type ProcessChannel,
  reap,
  type SandboxRequest,
  startProcess,
  trustedEnv,
} from '../kit.ts';
import { commandEnvironment } from './environment.ts';

/** Long enough for a shell whose input has ended to end its own children, which it alone can find. */
const EXIT_GRACE_MS = 5_000;

/** Shells on this machine with nothing around them. */
export class PlainShells {
  readonly #request: SandboxRequest;
  readonly #open = new Set<ProcessChannel>();

  constructor(request: SandboxRequest) {
    this.#request = request;
  }

  /** `besideSandbox` is for an approved command, which must not turn out to be a program that the sandbox wrote. */
  spawn({ withAgent, besideSandbox }: { withAgent: boolean; besideSandbox?: boolean }): Channel {
    const { hostEnv, workspace } = this.#request;
    const inherited = commandEnvironment(this.#request);
    const leftOut = besideSandbox ? foldersLeftOut(inherited, workspace) : [];
    if (leftOut.length > 0) {
      this.#request.notice(
        `Outside the sandbox, PATH leaves out ${leftOut.join(', ')}, which a sandbox can write. To run a program from there, give its path.`,
      );
    }
    const env = {
      ...(besideSandbox ? trustedEnv(inherited, workspace) : inherited),
      SSH_AUTH_SOCK: withAgent ? hostEnv.SSH_AUTH_SOCK : undefined,
    };
    const channel = startProcess('/bin/sh', [], { env, cwd: existsSync(workspace) ? workspace : '/' });
    this.#open.add(channel);
    void channel.closed.then(() => this.#open.delete(channel));
    return channel;
  }

  async stop(): Promise<void> {
    const open = [...this.#open];
    for (const channel of open) channel.destroy();
    await Promise.all(open.map((channel) => reap(channel, EXIT_GRACE_MS)));
  }
}
