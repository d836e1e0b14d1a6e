/** Lets work on a file begin only when all earlier work on it has ended. */
export class Turns {
  readonly #last = new Map<string, Promise<unknown>>();

  /** It joins every path's queue at once, so two calls can never wait for each other. */
  async take<Result>(paths: readonly string[], work: () => Promise<Result>): Promise<Result> {
    const result = Promise.all(paths.map((path) => this.#last.get(path))).then(work);
    const ended = result.catch(() => {});
    for (const path of paths) this.#last.set(path, ended);
    try {
      return await result;
    } finally {
      for (const path of paths) if (this.#last.get(path) === ended) this.#last.delete(path);
    }
  }
}
