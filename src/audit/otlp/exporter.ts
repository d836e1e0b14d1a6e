// Gets each event to an OpenTelemetry collector. An event enters the outbox in the transaction that stores it, and
// leaves when the collector has answered for it. A background loop sends this process's events, and then whatever
// earlier failures left, so that a backlog never delays what is happening now. Only `deliver` makes its caller wait.
import { setTimeout as sleep } from 'node:timers/promises';
import { messageOf, orUndefined } from '../../base/errors.ts';
import type { Store } from '../../base/store/store.ts';
import { backoffMs, Countdown, LONGEST_TIMER_MS, steadyMs } from '../../base/waiting.ts';
import type { OtlpSettings } from '../../config/settings.ts';
import type { Client, Failure } from './client.ts';
import { type Outbox, openOutbox } from './outbox.ts';
import { requestFor } from './records.ts';

const BATCH_EVENTS = 200;
const CLOSE_WAIT_MS = 1500;
/** How long `deliver` goes on starting new tries, and how long `close` waits for a required collector. */
const REQUIRED_WAIT_MS = 5000;
const REQUIRED_TRIES = 3;
const REFUSED_PAUSE_MS = 60_000;

type Surroundings = { notice(text: string): void; pinnedBy: string | undefined };

const jittered = (tries: number): number => backoffMs(tries) * (0.5 + Math.random() / 2);

export class OtlpExporter {
  readonly #store: Store;
  readonly #settings: OtlpSettings;
  readonly #surroundings: Surroundings;
  readonly #outbox: Outbox;
  /** The events that this process has claimed, and those of them that the loop has yet to take. */
  readonly #claimed = new Set<number>();
  readonly #queue: number[] = [];
  readonly #said = new Set<string>();
  #client: Promise<Client> | undefined;
  #loop: Promise<void> | undefined;
  /** Set while the loop waits to try again. */
  #pause: NodeJS.Timeout | undefined;
  #failures = 0;
  #lastFailure: Failure | undefined;
  #backlogUntil = Number.POSITIVE_INFINITY;
  #closed = false;

  constructor(store: Store, settings: OtlpSettings, surroundings: Surroundings) {
    this.#store = store;
    this.#settings = settings;
    this.#surroundings = surroundings;
    this.#outbox = openOutbox(store, settings.url);
  }

  enqueue(seq: number): void {
    this.#outbox.add(seq);
  }

  send(seq: number): void {
    this.#claimed.add(seq);
    if (this.#pause) this.#release([seq]);
    else this.#queue.push(seq);
    this.#start();
  }

  /** Sends one event now, by itself. Resolves to why it was not acknowledged. */
  async deliver(seq: number): Promise<string | undefined> {
    this.#claimed.add(seq);
    const deadline = steadyMs() + REQUIRED_WAIT_MS;
    for (let tries = 1; ; tries++) {
      const failure = await this.#post([seq]);
      if (!failure) return void this.#resume();
      const waitMs = failure.waitMs ?? jittered(tries - 1);
      if (failure.kind !== 'passing' || tries === REQUIRED_TRIES || steadyMs() + waitMs > deadline) {
        // The caller's error says it.
        this.#said.add('late');
        this.#pauseAfter(failure);
        return this.#describe(failure.why);
      }
      await sleep(waitMs);
    }
  }

  async objectionToPrune(throughSeq: number): Promise<string | undefined> {
    this.#start();
    await this.#loop;
    if ((this.#outbox.oldest() ?? Number.POSITIVE_INFINITY) <= throughSeq)
      return this.#describe(this.#lastFailure?.why ?? 'another process is still sending to it');
    // A prune's event exists only once it is done. So the collector acknowledges the event that the chain will hang from.
    return this.#settings.required ? this.deliver(throughSeq) : undefined;
  }

  async close(): Promise<void> {
    const waitMs = this.#settings.required ? REQUIRED_WAIT_MS : CLOSE_WAIT_MS;
    // A request that is cut off may be sent twice, so none for the backlog starts late.
    this.#backlogUntil = steadyMs() + waitMs / 3;
    let countdown: Countdown | undefined;
    await Promise.race([this.#loop, new Promise<void>((resolve) => (countdown = new Countdown(waitMs, resolve)))]);
    countdown?.cancel();
    clearTimeout(this.#pause);
    if (this.#claimed.size > 0) this.#say({ kind: 'passing', why: `it did not answer in ${waitMs / 1000} s` });
    this.#release([...this.#claimed]);
    this.#closed = true;
    (await this.#client)?.close();
  }

  #start(): void {
    if (this.#pause || this.#closed) return;
    this.#loop ??= this.#drain();
  }

  #resume(): void {
    clearTimeout(this.#pause);
    this.#pause = undefined;
    this.#start();
  }

  async #drain(): Promise<void> {
    // Events that were stored together go together.
    await Promise.resolve();
    while (!this.#pause && !this.#closed) {
      const seqs = this.#queue.length > 0 ? this.#queue.splice(0, BATCH_EVENTS) : this.#claimBacklog();
      if (seqs.length === 0) break;
      const failure = await this.#post(seqs);
      if (!failure || this.#closed) continue;
      this.#say(failure);
      if (failure.kind !== 'rejected') this.#pauseAfter(failure);
    }
    this.#loop = undefined;
  }

  #claimBacklog(): number[] {
    // A store that cannot be written is reported by whoever writes the next event.
    const seqs = (steadyMs() < this.#backlogUntil && orUndefined(() => this.#outbox.claim(BATCH_EVENTS))) || [];
    for (const seq of seqs) this.#claimed.add(seq);
    return seqs;
  }

  #pauseAfter(failure: Failure): void {
    if (failure.kind === 'rejected' || this.#closed) return;
    this.#lastFailure = failure;
    this.#queue.length = 0;
    this.#release([...this.#claimed]);
    const waitMs = failure.kind === 'refused' ? REFUSED_PAUSE_MS : (failure.waitMs ?? 0) + jittered(this.#failures++);
    clearTimeout(this.#pause);
    this.#pause = setTimeout(() => this.#resume(), Math.min(waitMs, LONGEST_TIMER_MS)).unref();
  }

  /** Sends as many as fit one request, and queues the rest. It never rejects. */
  async #post(seqs: number[]): Promise<Failure | undefined> {
    try {
      const isPinned = this.#surroundings.pinnedBy !== undefined;
      this.#client ??= import('./client.ts').then(({ openClient }) => openClient(this.#settings, isPinned));
      const { json, count } = requestFor(this.#store, seqs);
      const sent = seqs.slice(0, count);
      this.#queue.unshift(...seqs.slice(count));
      const failure = json === undefined ? undefined : await (await this.#client).post(json);
      if (this.#closed || (failure && failure.kind !== 'rejected')) return failure;
      this.#failures = 0;
      this.#said.delete('late');
      this.#outbox.remove(sent);
      for (const seq of sent) this.#claimed.delete(seq);
      return failure;
    } catch (error) {
      return { kind: 'refused', why: messageOf(error) };
    }
  }

  /** If this fails, the claims run out by themselves. */
  #release(seqs: number[]): void {
    if (seqs.length > 0) orUndefined(() => this.#outbox.release(seqs));
    for (const seq of seqs) this.#claimed.delete(seq);
  }

  #describe(why: string): string {
    const { pinnedBy } = this.#surroundings;
    const advice = pinnedBy ? `${pinnedBy} sets it, so tell whoever runs this machine.` : 'Check it, and audit.otlp.';
    return `The audit is not reaching the collector at ${new URL(this.#settings.url).origin}: ${why}. ${advice}`;
  }

  #say({ kind, why }: Failure): void {
    const topic = kind === 'rejected' ? 'lost' : 'late';
    if (this.#said.has(topic)) return;
    this.#said.add(topic);
    const fate = topic === 'lost' ? 'What it rejected is only in the store.' : 'What it misses is sent later.';
    this.#surroundings.notice(`${this.#describe(why)} ${fate}`);
  }
}
