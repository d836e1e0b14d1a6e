/** The exit codes that Cordon gives of its own. They follow `timeout` and the shell, where a signal adds 128. */
export const EXIT = { timedOut: 124, failed: 125, blocked: 126, interrupted: 130, killed: 137 } as const;

export const TIMED_OUT = { status: 'timed_out', exitCode: EXIT.timedOut } as const;
export const LOST = { status: 'lost', exitCode: EXIT.failed } as const;
export const BLOCKED = { status: 'blocked', exitCode: EXIT.blocked } as const;
export const CANCELLED = { status: 'cancelled', exitCode: EXIT.interrupted } as const;
