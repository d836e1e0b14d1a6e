import { runReportOf } from '../../agent/schedules/format.ts';
import { RENEW_MS } from '../../agent/schedules/open.ts';
import { chatFor } from '../../agent/schedules/plan.ts';
import type { ScheduledRun } from '../../agent/schedules/types.ts';
import { CordonError } from '../../base/errors.ts';
import { createSlashRegistry } from '../shared/slash/registry.ts';
import type { SlashCommand } from '../shared/slash/types.ts';
import { type Incoming, PlatformError } from './adapter.ts';
import { type ChatParts, GatewayChat, interrupted, plain } from './chat.ts';
import { pause, runLoops, withRetries } from './loops.ts';
import { Mailbox, type QueuedMessage } from './mailbox.ts';
import { ButtonQuestions } from './questions.ts';

type PlatformParts = Omit<ChatParts, 'mailbox' | 'questions' | 'commands' | 'signal'> & { tickMs: number };

const FAREWELL_MS = 5000;
const MAX_STRANGERS_LOGGED = 100;
const IDLE = 'Nothing is running.';

const OWN_COMMANDS: readonly SlashCommand[] = [
  // While something is running, `#hear` acts on it ahead of the queue.
  { name: 'stop', summary: 'stop what the agent is doing', run: () => ({ text: IDLE }) },
  {
    name: 'start',
    summary: 'say what this is',
    run: () => ({ text: 'This is Cordon. Write what you want done. /help lists the commands.' }),
  },
];

/** Serves one platform's chats, for as long as this gateway holds its lease. */
class Service {
  readonly #parts: Omit<ChatParts, 'signal'> & PlatformParts;
  readonly #chats = new Map<string, GatewayChat>();
  readonly #strangers = new Set<string>();

  constructor(parts: PlatformParts, mailbox: Mailbox) {
    const questions = new ButtonQuestions(parts.adapter, parts.log);
    this.#parts = { ...parts, mailbox, questions, commands: createSlashRegistry(OWN_COMMANDS) };
  }

  async run(signal: AbortSignal): Promise<void> {
    const { mailbox } = this.#parts;
    try {
      await runLoops(signal, [(stop) => this.#keepLease(stop), (stop) => this.#converse(stop)]);
    } finally {
      await Promise.all([...this.#chats.values()].map((chat) => chat.close()));
    }
    // What does not get out now stays in the store.
    if (mailbox.hold()) await this.#flush(AbortSignal.timeout(FAREWELL_MS)).catch(() => {});
  }

  async #keepLease(signal: AbortSignal): Promise<void> {
    while (!signal.aborted && this.#parts.mailbox.hold()) await pause(RENEW_MS, signal);
  }

  async #converse(signal: AbortSignal): Promise<void> {
    const { adapter, commands, log } = this.#parts;
    const bot = await withRetries(() => adapter.connect(commands.list, signal), signal, log);
    log(`Listening on ${adapter.name} as ${bot}, to ${adapter.users.join(', ')}.`);
    await runLoops(signal, [(stop) => this.#listen(stop), (stop) => this.#deliver(stop)]);
  }

  async #listen(signal: AbortSignal): Promise<void> {
    const { adapter, mailbox, log } = this.#parts;
    for (const user of adapter.users) this.#chats.set(user, new GatewayChat(user, { ...this.#parts, signal }));
    for (const queued of mailbox.messages('running')) mailbox.finish(queued, interrupted(queued));
    for (const queued of mailbox.messages('waiting')) this.#pass(queued);
    for (;;) {
      // Each message is in the store before the next call confirms it to the platform.
      for (const incoming of await withRetries(() => adapter.receive(signal), signal, log)) this.#hear(incoming);
    }
  }

  #pass(queued: QueuedMessage): void {
    const chat = this.#chats.get(queued.user);
    if (chat) chat.take(queued);
    else this.#parts.mailbox.finish(queued, plain(''));
  }

  #hear(incoming: Incoming): void {
    const { adapter, mailbox, questions, log } = this.#parts;
    const { user } = incoming;
    const chat = this.#chats.get(user);
    if (!chat) {
      if (this.#strangers.has(user) || this.#strangers.size >= MAX_STRANGERS_LOGGED) return;
      this.#strangers.add(user);
      log(`Ignoring ${adapter.name} user ${user}, who is not listed.`);
    } else if (incoming.kind === 'press') {
      incoming.reply(questions.press(user, incoming.data)).catch(() => {});
    } else {
      const { key, text = '' } = incoming;
      mailbox.atomically(() => {
        const queued = mailbox.accept(key, user, text);
        if (!queued) return;
        if (!text.trim()) mailbox.finish(queued, plain('Only text can be read here.'));
        else if (/^\/stop$/i.test(text.trim())) mailbox.finish(queued, plain(chat.stop() ? '' : IDLE));
        else chat.take(queued);
      });
    }
  }

  async #deliver(signal: AbortSignal): Promise<void> {
    const { mailbox, tickMs } = this.#parts;
    let resting = new AbortController();
    const wake = (): void => resting.abort();
    mailbox.onPost = wake;
    signal.addEventListener('abort', wake);
    while (!signal.aborted) {
      resting = new AbortController();
      await this.#flush(signal);
      await pause(tickMs, resting.signal);
    }
  }

  async #flush(signal: AbortSignal): Promise<void> {
    const { adapter, mailbox, scheduling, log } = this.#parts;
    scheduling.runs.handOver(adapter.name, (run) => this.#postResult(run));
    for (let next = mailbox.nextToSend(); next; next = mailbox.nextToSend()) {
      const { user, text, fixedWidth } = next;
      // A stop does not cut a request short: there would be no knowing whether it had arrived.
      const send = () => withGrace(signal, (late) => adapter.send(user, { text, fixedWidth }, late));
      try {
        if (adapter.users.includes(user)) await withRetries(send, signal, log);
      } catch (error) {
        if (!(error instanceof PlatformError) || error.kind !== 'refused') throw error;
        log(`A message to ${adapter.name} user ${user} was not delivered. ${error.message}`);
      }
      mailbox.sent(next);
    }
  }

  #postResult(run: ScheduledRun): void {
    const { adapter, mailbox, log } = this.#parts;
    const prefix = `${adapter.name}:`;
    const chats = adapter.users.map((user) => prefix + user);
    const chat = chatFor(run.deliver ?? '', chats);
    if (chat) mailbox.post(chat.slice(prefix.length), plain(runReportOf(run)));
    else log(`The result of "${run.name}" is only stored, since ${run.deliver} is not a listed user.`);
  }
}

/** Gives `work` a signal that aborts some seconds after the given one. */
async function withGrace<Result>(signal: AbortSignal, work: (late: AbortSignal) => Promise<Result>): Promise<Result> {
  const late = new AbortController();
  const countDown = (): void => void setTimeout(() => late.abort(), FAREWELL_MS).unref();
  signal.addEventListener('abort', countDown);
  return work(late.signal).finally(() => signal.removeEventListener('abort', countDown));
}

/** A platform gives each message to one listener, so a second gateway stands by until the first has gone. */
export async function servePlatform(parts: PlatformParts, signal: AbortSignal): Promise<void> {
  const { runtime, adapter, scheduling, log, tickMs } = parts;
  const mailbox = new Mailbox(runtime, adapter, scheduling.presence);
  while (!signal.aborted) {
    if (!mailbox.hold()) log(`Another gateway is serving ${adapter.name}. This one takes over when it stops.`);
    while (!signal.aborted && !mailbox.hold()) await pause(tickMs, signal);
    try {
      if (!signal.aborted) await new Service(parts, mailbox).run(signal);
    } catch (error) {
      throw error instanceof PlatformError ? new CordonError('CONFIG', error.message) : error;
    } finally {
      mailbox.release();
    }
  }
}
