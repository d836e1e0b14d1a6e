/** A file before and after an edit. Undefined stands for no file. */
export type Change = { path: string; before: Buffer | undefined; after: Buffer | undefined };

export function isSame(a: Buffer | undefined, b: Buffer | undefined): boolean {
  return a && b ? a.equals(b) : a === b;
}

/** `from` is where a moved file was. Its `before` is then that file's content. */
export type PlannedChange = Change & { from?: string };
