// The host's side of one supervisor's watchers. Each worker has a watcher of its own, which lives for as long as any
// process of its command does. So a record can come long after that command's result, while other commands run.
import { quote } from '../base/text/quote.ts';
import { recordReader, type WatcherEvent, type WatcherQuestion } from './watcher-records.ts';

export type WatchListener = {
  hear(event: WatcherEvent): void;
  /** Whether the call may go on. A rejection counts as no. */
  answer(question: WatcherQuestion): Promise<boolean>;
  /** How long the command has waited for a person so far, which its time limit leaves out. */
  waitedMs?(): number;
};

export type Watch = { table: string; listener: WatchListener };

export class Watchers {
  readonly #request: (words: string) => void;
  readonly #byRequest = new Map<number, { listener: WatchListener; read: ReturnType<typeof recordReader> }>();
  /** The table that the supervisor's folder holds. */
  #table: string | undefined;

  constructor(request: (words: string) => void) {
    this.#request = request;
  }

  /** Gives the shell text that the worker of this request must run first. */
  begin(number: number, { table, listener }: Watch): string {
    this.#byRequest.set(number, { listener, read: recordReader() });
    const setup = table === this.#table ? '' : `printf %s ${quote(table)} >"$_cordon_dir/table"; `;
    this.#table = table;
    return setup;
  }

  /** For a request whose command never began, and whose table may not have been written. */
  forget(number: number): void {
    this.#byRequest.delete(number);
    this.#table = undefined;
  }

  hear(reply: string): void {
    const space = reply.indexOf(' ');
    const number = Number(reply.slice(0, space));
    const watcher = this.#byRequest.get(number);
    for (const record of watcher?.read(reply.slice(space + 1)) ?? []) {
      if (record.kind === 'ask') {
        void watcher?.listener
          .answer(record.question)
          .catch(() => false)
          .then((yes) => this.#request(`answer ${number} ${record.id} ${yes ? 'yes' : 'no'}`));
        continue;
      }
      if (record.kind === 'no-table') this.#table = undefined;
      if (record.kind === 'end' || record.kind === 'killed') this.#byRequest.delete(number);
      watcher?.listener.hear(record);
    }
  }
}
