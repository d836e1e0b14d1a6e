import { existsSync } from 'node:fs';
import type { Socket } from 'node:net';
import type { Environment } from '../base/environment.ts';
import { findProgram } from '../base/host/programs.ts';
import { startProgram } from '../base/host/spawn.ts';
import type { AuditEvent, IntentBody, PruneBody } from './chain.ts';
import type { Outcome } from './types.ts';

export type Forwarder = { send(event: AuditEvent): void; close(): Promise<void> };

/** With its header, a message fits the 1,024 bytes that every syslog takes. */
const MAX_MESSAGE = 900;
const MAX_BACKLOG_BYTES = 1 << 20;
const CLOSE_WAIT_MS = 5000;

/**
 * Node cannot write to syslog's datagram socket, so one `logger` process takes a line for each event.
 * The record is already in the store by then, so a failure here is a notice, given once.
 */
export function forwardToSyslog(
  storeId: string,
  notice: (text: string) => void,
  env: Environment = process.env,
): Forwarder {
  let logger: Logger | undefined;
  let workspace: string | undefined;
  let warned = false;
  const warn = (why: string): void => {
    if (!warned) notice(`The audit is not reaching syslog: ${why} It is still kept in the store.`);
    warned = true;
  };
  return {
    send(event) {
      const body = JSON.parse(event.body);
      workspace = body.workspace ?? workspace;
      if (!logger?.running()) logger = startLogger(env, workspace, warn);
      logger?.write(`${message(storeId, event, body)}\n`);
    },
    close: async () => logger?.close(),
  };
}

type Logger = { running(): boolean; write(line: string): void; close(): Promise<void> };

function startLogger(env: Environment, workspace: string | undefined, warn: (why: string) => void): Logger | undefined {
  const program = findProgram('logger', env, workspace ?? process.cwd());
  if (!program) {
    warn('`logger` is not on PATH. Install it (bsdutils or util-linux), or remove audit.forward.');
    return undefined;
  }
  // In its own process group, so that it outlives a Ctrl-C and delivers what it was given.
  const child = startProgram(program, ['-t', 'cordon', '-p', 'authpriv.info'], {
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
    warn('there is no /dev/log. Start a syslog service, or remove audit.forward.');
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
function message(storeId: string, event: AuditEvent, body: IntentBody & Outcome & PruneBody): string {
  const { seq, kind, entry, hash } = event;
  const details: Record<string, unknown> = detailsOf(event, body);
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

function detailsOf(event: AuditEvent, body: IntentBody & Outcome & PruneBody): Record<string, unknown> {
  switch (event.kind) {
    case 'intent': {
      const { user, tool, command, verdict } = body;
      const reason = verdict.reasons.find(({ decision }) => decision === verdict.decision);
      const path = reason?.path ?? body.writes[0];
      return { user, backend: event.backend, tool, decision: verdict.decision, rule: reason?.rule, path, command };
    }
    case 'outcome': {
      const { status, exitCode, blockedBy, stopped, warnings } = body;
      const [first] = stopped;
      return { status, exitCode, blockedBy, rule: first?.rule, path: first?.subject, warning: warnings[0]?.path };
    }
    case 'prune':
      return { user: body.user, before: body.before, throughSeq: body.through.seq };
  }
}
