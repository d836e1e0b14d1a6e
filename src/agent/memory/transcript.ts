import type { ToolCall } from '../../model/types.ts';

/** A row of `messages`, as src/agent/conversations stores it. */
export type TranscriptRow = {
  id: number;
  role: string;
  content: string;
  tool_calls: string | null;
  tool_call_id: string | null;
};

/** Their text is a copy of what is kept elsewhere. Through it, a replaced memory would come back. */
const RECALLING = new Set(['memory', 'session_search']);
const MAX_DEPTH = 20;

export const callsOf = (json: string | null): ToolCall[] => JSON.parse(json ?? '[]');

export const isRecalling = ({ name }: ToolCall): boolean => RECALLING.has(name);

function stringsIn(value: unknown, depth = 0): string[] {
  if (typeof value === 'string') return value ? [value] : [];
  if (typeof value !== 'object' || value === null || depth > MAX_DEPTH) return [];
  return Object.values(value).flatMap((part) => stringsIn(part, depth + 1));
}

/** Without JSON's escapes, in which the `n` of a line break would join the next word. */
function plain(json: string): string {
  try {
    return stringsIn(JSON.parse(json)).join('\n') || json;
  } catch {
    return json;
  }
}

/** What is searched and shown of a message. */
export function textOf({ role, content, tool_calls }: TranscriptRow): string {
  if (role === 'tool') return plain(content);
  const calls = callsOf(tool_calls).map((call) =>
    isRecalling(call) ? call.name : `${call.name}: ${plain(call.arguments)}`,
  );
  return [content, ...calls].filter(Boolean).join('\n');
}
