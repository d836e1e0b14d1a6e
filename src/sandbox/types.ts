import type { BlockedBy, Status } from '../audit/types.ts';
import type { Verdict } from '../policy/types.ts';

export type OutputChunk = { stream: 'stdout' | 'stderr'; bytes: Uint8Array; text: string };

export type CallOptions = {
  signal?: AbortSignal;
  /** The name that the audit shows for this call. */
  tool?: string;
};

export type ExecOptions = CallOptions & {
  /** Defaults to `terminal.timeout`. `Infinity` means none. */
  timeoutMs?: number;
  /** For this call only, as is `env`. */
  cwd?: string;
  env?: Record<string, string>;
  stdin?: string | Uint8Array | AsyncIterable<Uint8Array | string>;
  /** A promise that it returns holds the command's output back until it settles. */
  onOutput?: (chunk: OutputChunk) => void | Promise<void>;
  /** Asks the person to let this one command run outside the confinement. */
  unconfined?: { reason: string };
};

export type ExecResult = {
  /** A command that the operating system stopped has `exited`. */
  status: Status;
  exitCode: number;
  /** Each is capped, with its head and tail kept. */
  stdout: string;
  stderr: string;
  truncated: boolean;
  cwd: string;
  durationMs: number;
  verdict: Verdict;
  blockedBy: BlockedBy;
  notices: string[];
  auditId: number;
};

export type FileOptions = CallOptions & {
  /** Act as root on the target. It needs approval, and a write shows the person its diff. */
  sudo?: boolean;
};

export type SandboxInfo = {
  id: string;
  session: string | null;
  backend: string;
  target: string;
  /** On the target. */
  workspace: string;
  home: string;
  temp: string;
  enforced: { filesystem: boolean; network: boolean; processes: boolean };
};

/** The only way to a backend: policy, then approval, then the audit record, then the action. */
export interface Sandbox extends AsyncDisposable {
  readonly info: SandboxInfo;
  /** The folder that the next command starts in. */
  readonly cwd: string;
  /** Resolves for every outcome of a command, a blocked one too. */
  exec(command: string | readonly string[], options?: ExecOptions): Promise<ExecResult>;
  readFile(path: string, options?: FileOptions): Promise<Buffer>;
  /**
   * Atomic. Makes missing folders, follows a link, and keeps the mode and owner of a file that exists. `mode` is for
   * a file that is new.
   */
  writeFile(path: string, content: string | Uint8Array, options?: FileOptions & { mode?: number }): Promise<void>;
  /**
   * Replaces a file with what `edit` makes of it, atomically. `edit` gets undefined for a missing file. Rejects with
   * `CONFLICT` if the file changed meanwhile. Writes nothing if the content is the same.
   */
  editFile(
    path: string,
    edit: (current: Buffer | undefined) => string | Uint8Array,
    options?: FileOptions,
  ): Promise<void>;
  /** Removes one file or link. */
  removeFile(path: string, options?: FileOptions): Promise<void>;
  /** Of these paths, the ones that the policy lets be read unasked. For tools that show many files at once. */
  readable(paths: readonly string[]): Promise<string[]>;
  close(): Promise<void>;
}
