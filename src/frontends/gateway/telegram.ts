import type { Api } from 'grammy';
import type { Update } from 'grammy/types';
import { CordonError, codeOf } from '../../base/errors.ts';
import { MASK } from '../../base/secrets/values.ts';
import type { Settings } from '../../config/settings.ts';
import { type Adapter, type Incoming, type Outgoing, PlatformError } from './adapter.ts';

type Grammy = typeof import('grammy');
/** grammY declares the signal of a polyfill, and uses only what Node's own has too. */
type Signal = Parameters<Api['getMe']>[0];

const POLL_SECONDS = 30;
const REPLY_MS = 10_000;

async function loadGrammy(): Promise<Grammy> {
  try {
    return await import('grammy');
  } catch (cause) {
    const fix = 'Run `npm install grammy@1.46.0` where Cordon is installed, with -g if Cordon is installed globally.';
    throw new CordonError('CONFIG', `Telegram needs the package grammy, which did not load. ${fix}`, { cause });
  }
}

function tokenOf({ gateway, env, terminal }: Settings): string | undefined {
  const { tokenEnv, allowedUsers } = gateway.telegram;
  const token = env[tokenEnv]?.trim();
  if (!token && allowedUsers.length === 0) return undefined;
  const refuse = (why: string): never => {
    throw new CordonError('CONFIG', `Telegram cannot start: ${why}`);
  };
  if (!token) return refuse(`${tokenEnv} is not set. Put the bot's token in the .env of Cordon's home.`);
  if (!/^\d+:[\w-]+$/.test(token)) refuse(`${tokenEnv} is not a bot token. Copy it again from @BotFather.`);
  if (allowedUsers.length === 0) {
    refuse(`nobody is listed. Put your numeric user id in \`gateway.telegram.allowed_users\`, or unset ${tokenEnv}.`);
  }
  if (terminal.envPassthrough.includes(tokenEnv)) {
    refuse(
      `a command with the token could read and forge your chats. Take ${tokenEnv} out of \`terminal.env_passthrough\`.`,
    );
  }
  return token;
}

/** grammY's own errors hold the request's address, and with it the token. */
function failureOf(error: unknown, { GrammyError, HttpError }: Grammy): PlatformError {
  if (!(error instanceof GrammyError)) {
    const code = codeOf(error instanceof HttpError ? error.error : error);
    return new PlatformError('passing', `Telegram gave no answer${code ? ` (${code})` : ''}.`);
  }
  const { error_code: status, description, parameters } = error;
  const said = `Telegram said: ${description}.`;
  if (status === 401 || status === 404) {
    return new PlatformError('fatal', `${said} Check the bot's token, and \`gateway.telegram.api_root\` if it is set.`);
  }
  if (status === 409) return new PlatformError('passing', `${said} Another program is using this bot: stop it.`);
  const retryAfterMs = parameters.retry_after === undefined ? undefined : parameters.retry_after * 1000;
  return new PlatformError(status === 400 || status === 403 ? 'refused' : 'passing', said, retryAfterMs);
}

/** No `parse_mode`, so nothing is markup. No preview, which would fetch any address that a model was led to write. */
function formatOf({ text, fixedWidth, buttons = [] }: Outgoing) {
  const keys = buttons.map(({ label, data }) => ({ text: label, callback_data: data }));
  return {
    link_preview_options: { is_disabled: true },
    ...(fixedWidth && { entities: [{ type: 'pre' as const, offset: 0, length: text.length }] }),
    ...(keys.length > 0 && { reply_markup: { inline_keyboard: [keys] } }),
  };
}

/** Undefined when Telegram is not set up at all. Half a setup is an error. */
export async function openTelegram(settings: Settings): Promise<Adapter | undefined> {
  const token = tokenOf(settings);
  if (token === undefined) return undefined;
  const { apiRoot, allowedUsers } = settings.gateway.telegram;
  const grammy = await loadGrammy();
  // Not grammY's own polling, which confirms an update whether or not it was stored.
  const api = new grammy.Api(token, { apiRoot: apiRoot?.replace(/\/+$/, ''), timeoutSeconds: 2 * POLL_SECONDS });
  const [botId, secret = token] = token.split(':');
  const hide = (text: string): string => text.replaceAll(token, MASK).replaceAll(secret, MASK);
  let offset: number | undefined;

  async function call<Result>(signal: AbortSignal, method: (signal: Signal) => Promise<Result>): Promise<Result> {
    try {
      return await method(signal as unknown as Signal);
    } catch (error) {
      const { kind, message, retryAfterMs } = failureOf(error, grammy);
      throw new PlatformError(kind, hide(message), retryAfterMs);
    }
  }

  function incomingOf({ message, callback_query: press }: Update): Incoming[] {
    if (press?.data !== undefined) {
      const reply = async (text: string): Promise<void> => {
        await call(AbortSignal.timeout(REPLY_MS), (signal) => api.answerCallbackQuery(press.id, { text }, signal));
      };
      return [{ kind: 'press', user: String(press.from.id), data: press.data, reply }];
    }
    if (message?.chat.type !== 'private' || !message.from) return [];
    const text = message.text && hide(message.text).replace(/^(\/\w+)@\w+/, '$1');
    const key = `${botId}:${message.chat.id}:${message.message_id}`;
    return [{ kind: 'message', user: String(message.from.id), key, text }];
  }

  const hidden = (message: Outgoing): Outgoing => ({ ...message, text: hide(message.text) });

  return {
    name: 'telegram',
    users: allowedUsers.map(String),
    maxChars: 4096,
    async connect(commands, stop) {
      const { username } = await call(stop, (signal) => api.getMe(signal));
      const menu = commands
        .filter(({ name }) => /^[a-z\d_]{1,32}$/.test(name))
        .map(({ name, summary }) => ({ command: name, description: summary.slice(0, 256) }));
      // The commands work without their menu.
      await call(stop, (signal) => api.setMyCommands(menu, {}, signal)).catch(() => {});
      offset = undefined;
      return `@${username}`;
    },
    async receive(stop) {
      const updates = await call(stop, (signal) =>
        api.getUpdates({ offset, timeout: POLL_SECONDS, allowed_updates: ['message', 'callback_query'] }, signal),
      );
      // An offset is used once: after a quiet week ids restart at random, and an old one could confirm unseen updates.
      const last = updates.at(-1);
      offset = last && last.update_id + 1;
      return updates.flatMap(incomingOf);
    },
    async send(user, given, stop) {
      const message = hidden(given);
      const sent = await call(stop, (signal) => api.sendMessage(Number(user), message.text, formatOf(message), signal));
      return String(sent.message_id);
    },
    async edit(user, messageId, given, stop) {
      const message = hidden(given);
      await call(stop, (signal) =>
        api.editMessageText(Number(user), Number(messageId), message.text, formatOf(message), signal),
      );
    },
    async showTyping(user, stop) {
      await call(stop, (signal) => api.sendChatAction(Number(user), 'typing', {}, signal));
    },
  };
}
