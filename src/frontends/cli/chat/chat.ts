// The interactive terminal chat. It sends what the person types to the agent or to a slash command, and holds back
// messages typed during a turn until the turn ends. screen.ts lays out the screen, transcript.ts draws the
// conversation, and questions.ts asks for approvals.

import { isKeyRelease, matchesKey } from '@earendil-works/pi-tui';
import { openConversations } from '../../../agent/conversations/conversations.ts';
import {
  type ConversationOptions,
  type LiveConversation,
  openConversation,
} from '../../../agent/conversations/live.ts';
import type { AgentEvent } from '../../../agent/types.ts';
import { CordonError } from '../../../base/errors.ts';
import { visible } from '../../../base/text/format.ts';
import { describeSandbox } from '../../shared/slash/commands.ts';
import { createSlashRegistry } from '../../shared/slash/registry.ts';
import type { SlashCommand } from '../../shared/slash/types.ts';
import { type AskOnTerminal, prompts } from '../prompt.ts';
import { MessageEditor, slashCompletion } from './editor.ts';
import { TerminalQuestions } from './questions.ts';
import { activityLine, ChatScreen, footer, SPIN_MS } from './screen.ts';
import { bold, dim, red, wrapped, yellow } from './style.ts';
import { Transcript } from './transcript.ts';

const HISTORY_LENGTH = 100;
const KEYS = '/help lists commands · Ctrl-J adds a line · Ctrl-C stops a turn · Ctrl-D leaves';
const LIMITS = { turns: 'the turn limit (`agent.max_turns`)', tokens: 'the token budget (`agent.token_budget`)' };

type Turn = { controller: AbortController; startedAt: number; doing: string };

export class TerminalChat {
  readonly #screen = new ChatScreen();
  readonly #transcript = new Transcript(this.#screen);
  readonly #questions = new TerminalQuestions(this.#screen);
  readonly #editor = new MessageEditor(this.#screen, (message) => this.#enqueue(message));
  readonly #commands = createSlashRegistry(this.#ownCommands());
  /** What was sent while a turn was under way. */
  readonly #queue: string[] = [];
  #wake = (): void => {};
  #turn: Turn | undefined;
  #isLeaving = false;
  #progress = '';
  #hint = '';
  #contextTokens = 0;

  readonly #converse: AskOnTerminal = async (dialogue) => {
    // Outside a turn, as while the sandbox closes, nobody is at the keyboard for us.
    if (!this.#turn) return undefined;
    const signals = [this.#turn.controller.signal, ...(dialogue.signal ? [dialogue.signal] : [])];
    return this.#questions.ask({ ...dialogue, signal: AbortSignal.any(signals) });
  };

  readonly #prompts = prompts(this.#converse);

  /** Resolves, once the person has left and all is closed, to the conversation's id if it has one. */
  async run(options: Omit<ConversationOptions, 'frontEnd'>): Promise<string | undefined> {
    const conversation = await openConversation({
      ...options,
      frontEnd: 'chat',
      onApproval: this.#prompts.promptForApproval,
      onQuestion: this.#prompts.askPerson,
      onNotice: (text) => this.#transcript.say(text, yellow),
      onProgress: (text) => {
        this.#progress = text;
      },
    });
    try {
      this.#start(conversation);
      await this.#duringTurn('Opening the sandbox', (signal) => this.#greet(conversation, signal));
      for (let message = await this.#next(); message !== undefined; message = await this.#next()) {
        await this.#answer(message, conversation);
      }
    } finally {
      this.#screen.stop();
      await conversation.close();
    }
    return conversation.id;
  }

  leave(): void {
    this.#isLeaving = true;
    this.#turn?.controller.abort();
    // At once, so that Ctrl-C is a signal again should the turn not end.
    this.#transcript.settle();
    this.#screen.stop();
    this.#wake();
  }

  #ownCommands(): SlashCommand[] {
    const run = () => {
      this.leave();
      return { text: '' };
    };
    return [{ name: 'exit', summary: 'leave, as Ctrl-D does', run }];
  }

  #start(conversation: LiveConversation): void {
    const { store, redact, settings } = conversation.runtime;
    const history = openConversations(store, redact).typed({ workspace: settings.workspace, limit: HISTORY_LENGTH });
    for (const message of history.reverse()) this.#editor.addToHistory(message);
    this.#editor.setAutocompleteProvider(slashCompletion(this.#commands.list, conversation));
    this.#screen.live = (width, height) => this.#render(conversation, width, height);
    this.#screen.setFocus(this.#editor);
    this.#screen.addInputListener((key) => {
      this.#screen.requestRender();
      return { consume: isKeyRelease(key) || this.#press(key) };
    });
    this.#screen.start();
  }

  async #greet(conversation: LiveConversation, signal: AbortSignal): Promise<void> {
    await conversation.use(({ sandbox, agent }) => {
      const greeting = [`${bold('Cordon')} runs commands on ${visible(describeSandbox(sandbox.info))}`, dim(KEYS)];
      this.#screen.print(greeting.flatMap((line) => wrapped(line, this.#screen.width)));
      this.#transcript.replay(agent.messages, agent.tools.list);
    }, signal);
  }

  #render(conversation: LiveConversation, width: number, height: number): string[] {
    const question = this.#questions.render(width);
    if (question) return question;
    const turn = this.#turn;
    const controls = [
      '',
      ...(turn ? [activityLine(this.#progress || turn.doing, turn.startedAt)] : []),
      ...this.#queue.map((message) => dim(`  next: ${visible(message.slice(0, width))}`)),
      ...this.#editor.render(width),
      this.#hint ? ` ${yellow(this.#hint)}` : footer(conversation, this.#contextTokens),
    ];
    const preview = this.#transcript.preview(width);
    return [...preview.slice(Math.max(0, preview.length + controls.length - height)), ...controls];
  }

  /** True when the key is not for the editor. */
  #press(key: string): boolean {
    this.#hint = '';
    const isEscape = matchesKey(key, 'escape') && !this.#editor.isShowingAutocomplete();
    if (this.#turn && (isEscape || matchesKey(key, 'ctrl+c'))) this.#stopTurn(this.#turn);
    else if (matchesKey(key, 'ctrl+c')) this.#clearDraft();
    else if (this.#questions.press(key)) return true;
    else if (matchesKey(key, 'ctrl+d') && !this.#editor.getText()) this.leave();
    else return false;
    return true;
  }

  #stopTurn(turn: Turn): void {
    turn.doing = 'Stopping';
    turn.controller.abort();
    this.#editor.giveBack(this.#queue.splice(0));
  }

  #clearDraft(): void {
    if (!this.#editor.getText()) this.#hint = 'To leave, press Ctrl-D or type /exit.';
    this.#editor.setText('');
  }

  #enqueue(message: string): void {
    this.#queue.push(message);
    this.#wake();
  }

  async #next(): Promise<string | undefined> {
    while (!this.#isLeaving && this.#queue.length === 0) {
      await new Promise<void>((resolve) => {
        this.#wake = resolve;
      });
    }
    return this.#isLeaving ? undefined : this.#queue.shift();
  }

  async #duringTurn(doing: string, work: (signal: AbortSignal) => Promise<void>): Promise<void> {
    const controller = new AbortController();
    if (this.#isLeaving) controller.abort();
    this.#turn = { controller, startedAt: performance.now(), doing };
    const spinning = setInterval(() => this.#screen.requestRender(), SPIN_MS);
    try {
      await work(controller.signal);
    } finally {
      clearInterval(spinning);
      this.#turn = undefined;
      this.#transcript.settle();
    }
  }

  async #answer(message: string, conversation: LiveConversation): Promise<void> {
    this.#transcript.userMessage(message);
    try {
      await this.#duringTurn('Working', async (signal) => {
        const reply = await this.#commands.run(message, { conversation, signal, confirm: this.#prompts.confirm });
        if ('prompt' in reply) await this.#send(reply.prompt, conversation, signal);
        else if (reply.text) this.#transcript.reply(reply);
      });
    } catch (error) {
      if (!(error instanceof CordonError)) throw error;
      if (error.code === 'CANCELLED') this.#transcript.say('Stopped.', yellow);
      else this.#transcript.say(error.message, red);
      // They may rest on what has just failed, as a task does on the /backend before it.
      this.#editor.giveBack(this.#queue.splice(0));
    }
    if (conversation.messages.length === 0) this.#contextTokens = 0;
  }

  async #send(prompt: string, conversation: LiveConversation, signal: AbortSignal): Promise<void> {
    const onEvent = (event: AgentEvent): void => {
      if (event.type === 'usage' && event.role === 'main') {
        this.#contextTokens = event.usage.inputTokens + event.usage.outputTokens;
      }
      this.#transcript.show(event);
    };
    const { status, limit, answer } = await conversation.send(prompt, { signal, onEvent });
    this.#transcript.settle();
    if (status === 'cancelled') this.#transcript.say('Stopped.', yellow);
    else if (limit) this.#transcript.say(`Stopped at ${LIMITS[limit]}. Say "go on" to continue.`, yellow);
    else if (!answer.trim()) this.#transcript.say('The model ended its turn without a word.');
  }
}
