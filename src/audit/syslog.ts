import { existsSync, realpathSync } from 'node:fs';
import type { Socket } from 'node:net';
import { basename } from 'node:path';
import type { Environment } from '../base/environment.ts';
import { findProgram, SYSTEM_PATH } from '../base/host/programs.ts';
import { startProgram } from '../base/host/spawn.ts';
import type { Store } from '../base/store/store.ts';
import type { AuditEvent } from './chain.ts';
import { type Severity, type Summary, summaryOf } from './summary.ts';

type SyslogOptions = { notice(text: string): void; env: Environment | undefined; pinnedBy: string | undefined };

/** With its header, a message fits the 1,024 bytes that every syslog takes. */
const MAX_MESSAGE = 900;
const MAX_BACKLOG_BYTES = 1 << 20;
const CLOSE_WAIT_MS = 5000;
/** Only root can write these. The last is NixOS's. */
const PINNED_PATH = `${SYSTEM_PATH}:/run/current-system/sw/bin`;

/**
 * Node cannot write to syslog's datagram socket, so a `logger` process takes a line for each event. There is one for
 * each severity, since only util-linux's can read that from the line. The record is already in the store by then, so a
 * failure here is a notice, given once.
 */
export function forwardToSyslog(store: Store, { notice, env = process.env, pinnedBy }: SyslogOptions) {
  const loggers = new Map<Severity, Logger>();
  let workspace: string | undefined;
  let warned = false;
  const warn = (why: string): void => {
    const advice = pinnedBy
      ? `${pinnedBy} asks for it, so tell whoever runs this machine.`
      : 'audit.forward asks for it.';
    if (!warned) notice(`The audit is not reaching syslog: ${why} ${advice} It is still kept in the store.`);
    warned = true;
  };

  function loggerFor(severity: Severity): Logger | undefined {
    if (loggers.get(severity)?.running()) return loggers.get(severity);
    const program = findProgram('logger', pinnedBy ? { ...env, PATH: PINNED_PATH } : env, workspace ?? process.cwd());
    if (!program)
      return void warn(
        `\`logger\` is not ${pinnedBy ? 'in /usr/bin' : 'on PATH'}. Install it (bsdutils or util-linux).`,
      );
    // util-linux's exits 0 when the socket is dead, unless told. BusyBox's, which is a link, has no such option.
    const strict = pinnedBy && process.platform === 'linux' && basename(realpathSync(program)) === 'logger';
    const args = ['-t', 'cordon', '-p', `authpriv.${severity}`, ...(strict ? ['--socket-errors=on'] : [])];
    return loggers.set(severity, startLogger(program, args, warn)).get(severity);
  }

  return {
    send(event: AuditEvent): void {
      workspace = JSON.parse(event.body).workspace ?? workspace;
      const { severity, details } = summaryOf(store, event);
      loggerFor(severity)?.write(`${message(store.id, event, details)}\n`);
    },
    close: () => Promise.all([...loggers.values()].map((logger) => logger.close())),
  };
}

type Logger = { running(): boolean; write(line: string): void; close(): Promise<void> };

function startLogger(program: string, args: string[], warn: (why: string) => void): Logger {
  // In its own process group, so that it outlives a Ctrl-C and delivers what it was given.
  const child = startProgram(program, args, {
    stdio: ['pipe', 'ignore', 'ignore'],
    detached: true,
    env: {},
  });
  const stdin = child.stdin as Socket;
  let running = true;
  const ended = new Promise<void>((resolve) => {
    const end = (problem?: string): void => {
      running = false;
      if (problem) warn(`${program} ${problem}.`);
      resolve();
    };
    child.on('error', (error) => end(`did not start (${error.message})`));
    child.on('exit', (code, signal) => end(code === 0 ? undefined : `ended with ${signal ?? `exit code ${code}`}`));
  });
  // A broken pipe is reported by the exit that caused it.
  stdin.on('error', () => {});
  child.unref();
  stdin.unref();
  // The system's `logger` drops messages in silence when nothing listens.
  if (process.platform === 'linux' && /^(\/usr)?\/bin\//.test(program) && !existsSync('/dev/log')) {
    warn('there is no /dev/log. Start a syslog service.');
  }

  return {
    running: () => running,
    write(line) {
      if (stdin.writableLength > MAX_BACKLOG_BYTES) warn('it is not taking messages, so some were dropped.');
      else stdin.write(line);
    },
    async close() {
      stdin.end();
      const timer = setTimeout(() => child.kill('SIGKILL'), CLOSE_WAIT_MS);
      child.ref();
      await ended;
      clearTimeout(timer);
    },
  };
}

/** One line of ASCII JSON. The longest text is halved until the line fits. */
function message(storeId: string, event: AuditEvent, summary: Summary['details']): string {
  const { seq, kind, entry, hash } = event;
  const details: Record<string, unknown> = { ...summary };
  for (;;) {
    const line = JSON.stringify({ store: storeId, seq, kind, entry, hash, ...details }).replace(
      /[^ -~]/g,
      (char) => `\\u${char.charCodeAt(0).toString(16).padStart(4, '0')}`,
    );
    if (line.length <= MAX_MESSAGE) return line;
    const [name, text] = Object.entries(details)
      .map(([key, value]) => [key, typeof value === 'string' ? value : ''] as const)
      .reduce((longest, other) => (other[1].length > longest[1].length ? other : longest));
    details[name] = text.slice(0, Math.min(text.length >> 1, MAX_MESSAGE));
    details.cut = true;
  }
}
