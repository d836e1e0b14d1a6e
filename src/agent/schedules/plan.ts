import { CordonError } from '../../base/errors.ts';
import { parseTiming } from './timing.ts';
import type { SchedulePlan } from './types.ts';

/** What was typed, or what a model sent. */
export type ScheduleInput = {
  schedule?: string | undefined;
  prompt?: string | undefined;
  name?: string | undefined;
  skills?: string[] | undefined;
  deliver?: string | undefined;
  repeat?: number | undefined;
};

export type ScheduleContext = {
  now: number;
  redact(text: string): string;
  /** The chats that may be written to, such as `telegram:42`. */
  chats: readonly string[];
  /** The one that the wish came from. */
  origin?: string | undefined;
};

type Base = Pick<SchedulePlan, 'zone' | 'workspace' | 'backend' | 'model'> & Partial<SchedulePlan>;

const MAX_PROMPT_CHARS = 20_000;
const MAX_NAME_CHARS = 60;
/** A model reads these, and nothing is drawn for the person who approves. */
const UNSEEN = /[\u{e0000}-\u{e007f}]/u;

const invalid = (message: string): CordonError => new CordonError('INVALID_ARGUMENT', message);

/** A platform's name alone stands for the first of its chats. */
export function chatFor(deliver: string, chats: readonly string[]): string | undefined {
  return chats.find((chat) => chat === deliver || chat.startsWith(`${deliver}:`));
}

function deliveryOf(wanted: string, { chats, origin }: ScheduleContext): string | null {
  if (wanted === 'local') return null;
  if (wanted === 'origin') return origin ?? null;
  const chat = chatFor(wanted, chats);
  if (chat) return chat;
  throw invalid(
    `Results cannot be delivered to "${wanted}". Use ${['local', ...chats].join(' or ')}. ` +
      'Only users in `gateway.telegram.allowed_users` can be written to.',
  );
}

const oneLine = (text: string): string => text.replace(/[\s\p{Cc}]+/gu, ' ').trim();

/** Applies the input to an existing plan, or to the defaults for a new one, and validates the result. */
export function planSchedule(wish: ScheduleInput, base: Base, around: ScheduleContext): SchedulePlan {
  const { zone, workspace, backend, model } = base;
  const prompt = (wish.prompt ?? base.prompt ?? '').trim();
  const skills = wish.skills ?? base.skills ?? [];
  const when = oneLine(wish.schedule ?? base.when ?? '');
  if (!prompt && skills.length === 0) throw invalid('A schedule needs a prompt that says what to do.');
  if (prompt.length > MAX_PROMPT_CHARS) {
    throw invalid(`The prompt is over ${MAX_PROMPT_CHARS} characters. Put the details in a skill or a file.`);
  }
  const title = oneLine(wish.name ?? base.name ?? '') || oneLine(prompt || skills.join(', '));
  const texts = [prompt, title, ...skills];
  if (texts.some((text) => around.redact(text) !== text)) {
    throw invalid(
      'A schedule must not hold a secret. Pass it in with `terminal.env_passthrough`, and name the variable.',
    );
  }
  if (texts.some((text) => UNSEEN.test(text))) {
    throw invalid('A schedule must not hold invisible tag characters (U+E0000 to U+E007F). Take them out.');
  }
  const name = [...title].slice(0, MAX_NAME_CHARS).join('').trimEnd();
  const timing = (wish.schedule === undefined && base.timing) || parseTiming(when, zone, around.now);
  const isKept = wish.deliver === undefined && base.deliver !== undefined;
  const deliver = isKept ? (base.deliver ?? null) : deliveryOf(wish.deliver ?? 'origin', around);
  const repeat = (wish.repeat ?? base.repeat) || null;
  return { name, prompt, when, timing, zone, skills, deliver, repeat, workspace, backend, model };
}
