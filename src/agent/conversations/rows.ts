import type { Message } from '../../model/types.ts';

export type Redact = (text: string) => string;

export type MessageRow = {
  role: Message['role'] | 'summary';
  content: string;
  tool_calls: string | null;
  tool_call_id: string | null;
  replay: string | null;
  covers: number | null;
};

/** Redacts each string inside, so that the JSON stays valid and escapes cannot hide a secret. */
function redactJson(json: string, redact: Redact): string {
  let changed = false;
  try {
    const value: unknown = JSON.parse(json, (_, part: unknown) => {
      const clean = typeof part === 'string' ? redact(part) : part;
      changed ||= clean !== part;
      return clean;
    });
    return changed ? JSON.stringify(value) : json;
  } catch {
    return redact(json);
  }
}

export function toRow(message: Message, redact: Redact): MessageRow {
  const row = { role: message.role, tool_calls: null, tool_call_id: null, replay: null, covers: null };
  switch (message.role) {
    case 'user':
      return { ...row, content: redact(message.content) };
    case 'tool':
      return { ...row, content: redactJson(message.content, redact), tool_call_id: message.toolCallId };
    case 'assistant': {
      const calls = message.toolCalls.map((call) => ({ ...call, arguments: redactJson(call.arguments, redact) }));
      const replay = JSON.stringify(message.replay ?? null);
      return {
        ...row,
        content: redact(message.content),
        tool_calls: calls.length > 0 ? JSON.stringify(calls) : null,
        // Signed reasoning is valid only as it came, so with a secret in it, it goes whole.
        replay: replay !== 'null' && redactJson(replay, redact) === replay ? replay : null,
      };
    }
  }
}

export function fromRow({ role, content, tool_calls, tool_call_id, replay }: MessageRow): Message {
  switch (role) {
    case 'user':
    case 'summary':
      return { role: 'user', content };
    case 'tool':
      return { role, toolCallId: tool_call_id ?? '', content };
    case 'assistant':
      return {
        role,
        content,
        toolCalls: JSON.parse(tool_calls ?? '[]'),
        ...(replay && { replay: JSON.parse(replay) }),
      };
  }
}
