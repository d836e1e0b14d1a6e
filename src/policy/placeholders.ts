// An expanded word is a plain string in which Unicode noncharacters stand for what only run time will tell.

/** Any text at all. */
export const UNKNOWN = '\ufdd0';
/** Shell code printed by a well-known tool, as in `eval "$(pyenv init -)"`. */
export const SETUP_CODE = '\ufdd1';
/** A process id, a date or a counter: unknown, but with no slash in it. */
export const NUMBER = '\ufdd2';
/** The unquoted glob characters `*`, `?`, `[` and `]`. */
export const STAR = '\ufdd3';
export const ONE = '\ufdd4';
export const SET_OPEN = '\ufdd5';
export const SET_CLOSE = '\ufdd6';
/** A path segment that stands for any number of folders, as in what `find` lists. */
export const DEEP = '\ufdd7';

/** Process ids that were looked up by name, as `pgrep` prints them. */
export const PIDS = '\ufdd8';

const PLACEHOLDER = /[\ufdd0-\ufdd8]/;
const PLACEHOLDERS = /[\ufdd0-\ufdd8]/g;
const SHOWN = ['…', '…', '…', '*', '?', '[', ']', '**', '…'];

export const isLiteral = (text: string): boolean => !PLACEHOLDER.test(text);
export const isUnknown = (text: string): boolean =>
  text.includes(UNKNOWN) || text.includes(SETUP_CODE) || text.includes(PIDS);

/** The text as a person would write it. */
export function displayText(text: string): string {
  return isLiteral(text)
    ? text
    : text.replace(PLACEHOLDERS, (placeholder) => SHOWN[placeholder.charCodeAt(0) - 0xfdd0] ?? placeholder);
}

/** Keeps outside text from forging a placeholder. */
export function withoutPlaceholders(text: string): string {
  return text.replace(/[\ufdd0-\ufdef]/g, '\ufffd');
}

export function withGlobs(text: string): string {
  return text
    .replaceAll('*', STAR)
    .replaceAll('?', ONE)
    .replace(/\[([^[\]/]{1,64})\]/g, `${SET_OPEN}$1${SET_CLOSE}`);
}
