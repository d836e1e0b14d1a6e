/** Every command by its group in `--help`. The code of each is `commands/NAME.ts`. */
export const COMMANDS: Record<string, Record<string, string>> = {
  Run: {
    chat: 'talk with the agent; `cordon` alone does the same',
    exec: 'run one command under the policy',
    run: 'give the agent one task',
    job: 'run CI jobs, each in a throwaway sandbox',
    mcp: 'serve the tools to an MCP client, over stdio',
    cp: 'copy files and folders to or from a sandbox',
  },
  Sessions: {
    ps: 'list sessions, sandboxes and detached jobs',
    logs: "show a detached job's output",
    wait: 'wait for a detached job, and exit as it did',
    stop: 'remove a session with its files, or end a job',
    gc: 'remove sandboxes that have no owner',
  },
  Review: {
    diff: 'show what has changed since the last checkpoint',
    undo: 'put the workspace back to a checkpoint',
    check: 'show the verdict on a command, and run nothing',
    audit: 'show, export, verify or prune the record',
    usage: 'show the tokens used, by role and model',
  },
  Remember: {
    search: 'search past conversations and their tool calls',
    memory: 'list, edit or erase what the agent remembers',
    skills: "list, install or remove the agent's skills",
  },
  'Stay on': {
    cron: 'add, list, run or remove scheduled tasks',
    gateway: 'run the schedules, and talk on Telegram',
  },
  'Set up': {
    setup: 'choose a model and a backend, try them, and save the config',
    doctor: 'show what works here, and how to mend the rest',
    config: 'show or change settings',
    trust: "trust the workspace's cordon.yaml as it is now",
    import: 'bring settings over from Hermes Agent',
  },
};

const TAKES_VALUE = ['--backend', '--workspace', '--config', '--profile', '-p', '--resume', '--model', '--session'];

/** The command that these arguments name, or ask for help on. */
export function commandNamed(words: readonly string[]): string | undefined {
  return words.find(
    (word, at) => !word.startsWith('-') && word !== 'help' && !TAKES_VALUE.includes(words[at - 1] ?? ''),
  );
}

/** Flags alone open the chat. Any other word is taken for a command, so that a mistyped one gets a suggestion. */
export function withDefaultCommand(words: string[]): string[] {
  const isForProgram = words.some((word) => ['help', '-h', '--help', '-V', '--version'].includes(word));
  return isForProgram || commandNamed(words) !== undefined ? words : ['chat', ...words];
}
