import { closeSync, constants, openSync, readFileSync, readSync, writeSync } from 'node:fs';
import { ReadStream } from 'node:tty';
import { visible } from '../../base/text/format.ts';

const DEVICE = '/dev/tty';
const CTRL_C = '\x03';
const CTRL_D = '\x04';
const CTRL_U = '\x15';
const BACKSPACES = ['\x7f', '\b'];
// biome-ignore lint/suspicious/noControlCharactersInRegex: arrow keys and paste marks start with an escape
const KEY = /\x1b(?:\[[0-?]*[ -/]*[@-~]|O.)|./gsu;

export type Dialogue<Answer> = {
  /** Shown once. */
  intro?: string;
  /** Shown until `accept` returns an answer. */
  question: string;
  secret?: boolean;
  accept(line: string): Answer | undefined;
  signal?: AbortSignal;
};

/** A background job that touches the terminal is stopped, timers and all. Only Linux can tell cheaply. */
export function inBackground(): boolean {
  try {
    const stat = readFileSync('/proc/self/stat', 'utf8');
    const [, , group, , , foregroundGroup] = stat.slice(stat.lastIndexOf(')') + 2).split(' ');
    // With no controlling terminal, nothing stops it.
    return foregroundGroup !== '-1' && group !== foregroundGroup;
  } catch {
    return false;
  }
}

/** Whether a person can be asked, wherever stdin and stdout lead. */
export function hasTerminal(): boolean {
  try {
    closeSync(openSync(DEVICE, 'r+'));
    return !inBackground();
  } catch {
    return false;
  }
}

function discardTypedAhead(): void {
  const fd = openSync(DEVICE, constants.O_RDONLY | constants.O_NONBLOCK);
  const scrap = Buffer.alloc(4096);
  try {
    while (readSync(fd, scrap) > 0);
  } catch {
    // EAGAIN: nothing more is waiting.
  } finally {
    closeSync(fd);
  }
}

function show(text: string): void {
  try {
    const fd = openSync(DEVICE, 'w');
    try {
      for (let rest = Buffer.from(text); rest.length > 0; ) rest = rest.subarray(writeSync(fd, rest));
    } finally {
      closeSync(fd);
    }
  } catch {
    // The terminal has gone, and the reader is about to find that out.
  }
}

function openKeyboard(): { keys: ReadStream; close(): void } {
  const fd = openSync(DEVICE, 'r');
  const keys = new ReadStream(fd);
  // libuv reopens a terminal when it can, and then closes only its own descriptor.
  const reopened = (keys as { _handle?: { fd?: number } })._handle?.fd !== fd;
  // A failure ends the dialogue through `close`; one while restoring a terminal that has gone changes nothing.
  keys.on('error', () => keys.destroy());
  keys.setEncoding('utf8').setRawMode(true);
  return {
    keys,
    close() {
      if (!keys.destroyed) keys.setRawMode(false);
      keys.destroy();
      if (reopened) closeSync(fd);
    },
  };
}

type Ending<Answer> = { answer: Answer } | 'unanswered' | 'interrupted';

function readAnswer<Answer>(keys: ReadStream, dialogue: Dialogue<Answer>): Promise<Ending<Answer>> {
  const typed: string[] = [];
  const echo = dialogue.secret ? () => {} : show;
  const erase = (count: number): void => echo('\b \b'.repeat(typed.splice(-count).length));

  function press(key: string): Ending<Answer> | undefined {
    if (key === CTRL_C) return 'interrupted';
    if (key === CTRL_D && typed.length === 0) return 'unanswered';
    if (key === '\r' || key === '\n') {
      const answer = dialogue.accept(typed.splice(0).join(''));
      if (answer !== undefined) return { answer };
      show(`\n${dialogue.question}`);
    } else if (key === CTRL_U) erase(typed.length);
    else if (BACKSPACES.includes(key)) erase(1);
    else if (visible(key) === key || (dialogue.secret && key === '\t')) {
      typed.push(key);
      echo(key);
    }
    return undefined;
  }

  return new Promise((resolve) => {
    const giveUp = (): void => finish('unanswered');
    const finish = (ending: Ending<Answer>): void => {
      dialogue.signal?.removeEventListener('abort', giveUp);
      resolve(ending);
    };
    dialogue.signal?.addEventListener('abort', giveUp);
    keys.on('end', giveUp).on('close', giveUp);
    keys.on('data', (text: string) => {
      for (const [key] of text.matchAll(KEY)) {
        const ending = press(key);
        if (ending) return finish(ending);
      }
    });
  });
}

async function hold<Answer>(dialogue: Dialogue<Answer>): Promise<Answer | undefined> {
  if (dialogue.signal?.aborted || !hasTerminal()) return undefined;
  const keyboard = openKeyboard();
  let ending: Ending<Answer>;
  try {
    // After raw mode is on, which is when a half-typed line becomes readable.
    discardTypedAhead();
    show(`${process.stderr.isTTY ? '\r\x1b[K' : ''}${dialogue.intro ?? ''}${dialogue.question}`);
    ending = await readAnswer(keyboard.keys, dialogue);
  } finally {
    keyboard.close();
    show('\n');
  }
  // Raw mode turned Ctrl-C into a byte. Handlers are called at once, so that they see it before the missing answer.
  if (ending === 'interrupted' && !process.emit('SIGINT', 'SIGINT')) process.kill(process.pid, 'SIGINT');
  return typeof ending === 'object' ? ending.answer : undefined;
}

// A process has one terminal, however many sandboxes it opens.
let lastDialogue: Promise<unknown> = Promise.resolve();

/** Asks on the controlling terminal, never on stdin. Undefined when there is none, or no answer came. */
export function askOnTerminal<Answer>(dialogue: Dialogue<Answer>): Promise<Answer | undefined> {
  const answer = lastDialogue.then(() => hold(dialogue));
  lastDialogue = answer.catch(() => {});
  return answer;
}
