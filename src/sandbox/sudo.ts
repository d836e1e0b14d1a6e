import type { SandboxRequest } from '../../backends/contract.ts';
import { quote } from '../base/text/quote.ts';
import type { PolicyShell } from './policy-shell.ts';

const REMEMBER_MS = 5 * 60_000;
const TRIES = 3;

/**
 * Gives sudo its ticket before the command begins. With no terminal, sudo ties the ticket to its parent, the
 * command's own shell, so the command gets the right and never the password. `printf` is a builtin: no process has
 * the password among its arguments.
 */
const unlock = (password: string): string => `printf '%s\\n' ${quote(password)} | command -p sudo -S -p '' -v`;

/** Asks the person for sudo's password when the target wants one, and remembers it for a few minutes. */
export class Sudo {
  readonly #ask: SandboxRequest['ask'];
  readonly #target: string;
  #known: { prelude: Promise<string | undefined>; until: number } | undefined;

  constructor(ask: SandboxRequest['ask'], target: string) {
    this.#ask = ask;
    this.#target = target;
  }

  /** Shell text to run first. Undefined if none is needed or none can be had: sudo then speaks for itself. */
  async prelude(policyShell: PolicyShell): Promise<string | undefined> {
    if (!this.#known || Date.now() > this.#known.until) {
      this.#known = { prelude: this.#obtain(policyShell), until: Date.now() + REMEMBER_MS };
    }
    let prelude: string | undefined;
    try {
      prelude = await this.#known.prelude;
      return prelude;
    } finally {
      if (!prelude) this.#known = undefined;
    }
  }

  async #obtain({ shell }: PolicyShell): Promise<string | undefined> {
    if (!this.#ask) return undefined;
    const probe = await shell.script('LC_ALL=C command -p sudo -n true; exit', { unwatched: true });
    if (!/password is required|authentication is required/.test(probe.stderr)) return undefined;
    for (let tried = 0; tried < TRIES; tried++) {
      const text = `${tried ? 'That did not work. ' : ''}Password for sudo on ${this.#target}:`;
      const password = await this.#ask({ kind: 'secret', text });
      if (password === undefined) break;
      if ((await shell.script(unlock(password), { unwatched: true })).code === 0) return unlock(password);
    }
    return undefined;
  }
}
