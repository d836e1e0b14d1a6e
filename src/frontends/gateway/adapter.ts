/** Only private chats are served, so a user's id also names the chat. */
export type Incoming =
  /** `key` is the same each time the platform repeats a message. One that is not text has no `text`. */
  | { kind: 'message'; user: string; key: string; text: string | undefined }
  /** `reply` shows a few words to whoever pressed. */
  | { kind: 'press'; user: string; data: string; reply(text: string): Promise<void> };

/** Plain text, never markup, and within the adapter's `maxChars`. */
export type Outgoing = { text: string; fixedWidth: boolean; buttons?: { label: string; data: string }[] };

/** One messaging platform. It only moves text: who is heard, and what is stored or approved, is the gateway's part. */
export type Adapter = {
  /** As in `deliver: NAME:USER`. */
  name: string;
  users: readonly string[];
  /** In UTF-16 units. */
  maxChars: number;
  /** Checks the credentials, offers the commands, and gives the bot's name. */
  connect(commands: readonly { name: string; summary: string }[], signal: AbortSignal): Promise<string>;
  /** Waits for a batch. The platform must keep that batch, and repeat it after a restart, until the next call. */
  receive(signal: AbortSignal): Promise<Incoming[]>;
  /** Gives the message's id. */
  send(user: string, message: Outgoing, signal: AbortSignal): Promise<string>;
  /** Replaces a message, and its buttons. */
  edit(user: string, messageId: string, message: Outgoing, signal: AbortSignal): Promise<void>;
  showTyping(user: string, signal: AbortSignal): Promise<void>;
};

/** What an adapter rejects with. It holds no credential, and so no `cause`. */
export class PlatformError extends Error {
  /** `passing` is worth another try; `refused` is final for that call; `fatal` is final for every call. */
  readonly kind: 'passing' | 'refused' | 'fatal';
  readonly retryAfterMs: number | undefined;

  constructor(kind: PlatformError['kind'], message: string, retryAfterMs?: number) {
    super(message);
    this.kind = kind;
    this.retryAfterMs = retryAfterMs;
  }
}
