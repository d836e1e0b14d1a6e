import { PassThrough, Writable } from 'node:stream';
import type { ClientChannel } from 'ssh2';
import type { Channel } from '../kit.ts';

export type SshChannel = Channel & { drop(cause: string | undefined): void };

/** ssh2's own streams never end on a stalled link, and leave a write unanswered when the channel closes under it. */
export function channelOf(session: ClientChannel): SshChannel {
  const stdout = session.pipe(new PassThrough());
  const stderr = session.stderr.pipe(new PassThrough());
  let open = true;
  let finishWrite: (() => void) | undefined;
  const written = () => {
    const finish = finishWrite;
    finishWrite = undefined;
    finish?.();
  };
  const stdin = new Writable({
    write(bytes: Buffer, _encoding, done) {
      finishWrite = done;
      if (open && session.writable) session.write(bytes, written);
      else written();
    },
    final(done) {
      if (open) session.end();
      done();
    },
  });

  let settle: (cause: string | undefined) => void;
  const closed = new Promise<string | undefined>((resolve) => {
    settle = resolve;
  });
  const drop = (cause: string | undefined) => {
    if (!open) return;
    open = false;
    session.unpipe(stdout).resume();
    session.stderr.unpipe(stderr).resume();
    session.close();
    stdout.end();
    stderr.end();
    written();
    settle(cause);
  };
  session.on('error', (error: Error) => drop(error.message));
  session.on('close', (_code: number | null, signal?: string) => {
    drop(signal && /^SIG\w+$/.test(signal) ? `the remote shell was killed by ${signal}` : undefined);
  });
  return { stdin, stdout, stderr, closed, drop, destroy: () => drop(undefined) };
}
