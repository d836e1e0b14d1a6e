import { onTestFinished } from 'vitest';
import { startProcess } from '../../src/base/host/spawn.ts';
import { Shell } from '../../src/shell/shell.ts';

/** A shell on this machine with no sandbox above it. `adapt` stands between it and each channel. */
export async function bareShell({ argv = ['sh'], env = {}, adapt = (channel) => channel, ...options } = {}) {
  const channels = [];
  const notices = [];
  const shell = await Shell.open({
    env: {},
    notice: (text) => notices.push(text),
    async spawn() {
      channels.push(
        startProcess(argv[0], argv.slice(1), { env: { PATH: process.env.PATH, HOME: process.env.HOME, ...env } }),
      );
      return adapt(channels.at(-1));
    },
    ...options,
  });
  onTestFinished(() => shell.close());
  async function run(command, request = {}) {
    let output = '';
    const state = { cwd: process.env.HOME, variables: new Map() };
    const ending = await shell.command({
      command,
      state,
      onOutput: (_, bytes) => {
        output += bytes;
      },
      ...request,
    });
    return { ...ending, output };
  }
  return { shell, run, channels, notices };
}
