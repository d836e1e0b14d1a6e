// The tools that a model can call, for the agent, the MCP server and the library alike. A call is looked up by name,
// checked against the tool's schema, and run on the sandbox. A failure becomes a result that the model can read, unless
// it is fatal. To add a tool, write a `Tool` (types.ts) and list it in `createTools`.

import { CordonError, codeOf, messageOf } from '../../base/errors.ts';
import type { Sandbox } from '../../sandbox/types.ts';
import { badCall, checkArguments } from './arguments.ts';
import { patchTool } from './patch.ts';
import { processTool } from './process.ts';
import { readFileTool } from './read-file.ts';
import { searchFilesTool } from './search-files.ts';
import { terminalTool } from './terminal.ts';
import type { Tool, ToolCallOptions, ToolOutcome, ToolResult, Tools } from './types.ts';
import { writeFileTool } from './write-file.ts';

type ToolsOptions = {
  /** Names or aliases. */
  disabled?: readonly string[];
  /** Offered after the built-in tools. */
  extra?: readonly Tool[];
};

const DEFAULT_MAX_CHARS = 100_000;
const FATAL_CODES = new Set(['CLOSED', 'STORE', 'BACKEND_UNREACHABLE']);

const namesOf = (tool: Tool): string[] => [tool.name, ...(tool.aliases ?? [])];

export function createTools(sandbox: Sandbox, { disabled = [], extra = [] }: ToolsOptions = {}): Tools {
  const all: Tool[] = [
    terminalTool(sandbox),
    processTool,
    readFileTool,
    writeFileTool,
    patchTool,
    searchFilesTool(),
    ...extra,
  ];
  const byName = indexByName(all);
  const list = all.filter((tool) => !namesOf(tool).some((name) => disabled.includes(name)));

  function find(name: string): Tool {
    const tool = byName.get(name);
    if (tool && list.includes(tool)) return tool;
    const problem = tool ? `The user has disabled ${name}` : `There is no tool named ${JSON.stringify(name)}`;
    throw badCall(`${problem}. The tools are: ${list.map((each) => each.name).join(', ')}.`);
  }

  async function call(name: string, given: unknown, options: ToolCallOptions = {}): Promise<ToolOutcome> {
    let tool: Tool;
    let args: Record<string, unknown>;
    try {
      tool = find(name);
      args = await checkArguments(tool, given);
    } catch (error) {
      return outcomeOf(failure(error));
    }
    const mayChange = async () => !tool.annotations.readOnly && !(await tool.onlyReads?.(args));
    await options.onStart?.({ tool, summary: tool.summarize?.(args) ?? '', mayChange });
    const diffs: string[] = [];
    const notices: string[] = [];
    try {
      const result = await tool.run(args, {
        sandbox,
        call: { tool: tool.name, signal: options.signal },
        maxChars: Math.min(options.maxChars ?? DEFAULT_MAX_CHARS, DEFAULT_MAX_CHARS),
        onOutput: (text) => options.onOutput?.(text),
        onDiff: (diff) => diffs.push(diff),
        onNotice: (text) => notices.push(text),
      });
      return { ...outcomeOf(result, notices), ...(diffs.length > 0 && { diff: diffs.join('') }) };
    } catch (error) {
      if (error instanceof CordonError && FATAL_CODES.has(error.code)) throw error;
      return outcomeOf(failure(error), notices);
    }
  }

  async function close(): Promise<void> {
    await Promise.all(all.map((tool) => tool.close?.()));
  }

  return { list, call, close };
}

function indexByName(tools: readonly Tool[]): Map<string, Tool> {
  const byName = new Map<string, Tool>();
  for (const tool of tools) {
    for (const name of namesOf(tool)) {
      if (byName.has(name)) throw new CordonError('INVALID_ARGUMENT', `Two tools are named ${name}. Rename one.`);
      byName.set(name, tool);
    }
  }
  return byName;
}

function failure(error: unknown): ToolResult {
  return { error: messageOf(error), ...(codeOf(error) === 'BLOCKED' && { status: 'blocked' }) };
}

function outcomeOf(given: ToolResult, notices: string[] = []): ToolOutcome {
  const result = notices.length > 0 ? { ...given, hint: [given.hint ?? [], notices].flat().join('\n') } : given;
  return { result, content: JSON.stringify(result), failed: Boolean(result.error), notices };
}
