// Whoever writes a command chooses what looks like a secret in it. So nothing here matches what a shell could
// run: a match stops at spaces and operators, unless they are surely inside quotes and used as data.
import { labelsSecret, TOKEN_SHAPE } from './names.ts';
import type { Span } from './values.ts';

const INERT = '[^\\s\'"`$;&|<>(){},\\\\]';
const INERT_RUN = new RegExp(`${INERT}+`, 'y');
const INERT_SEGMENT = new RegExp(`${INERT.replace('^', '^/')}+`, 'y');
const ALL_INERT = new RegExp(`^${INERT}+$`);
const PATH = /^(~|\.\.?)(\/|$)|^\/([a-z.][\w.-]*(\/|$)|\*|$)|\/\.\.(\/|$)/;
const SWITCH = /^(true|false|yes|no|on|off|none|null|\d{1,3}|[*=.]+|\[redacted\])$/i;
/** Code that looks a secret up. */
const LOOKUP = /^(os\.environ\[|ENV\[|process\.env(\.\w+|\[))$/;
const PLAIN_WORD = /^[a-z][a-z._-]{0,15}$/;

/** Each has the secret as its first group. */
const SHAPES = [
  `(${TOKEN_SHAPE.source})`,
  ':\\/\\/[^\\s/:@]{0,256}:(?!\\$|\\[redacted\\]@)([^\\s/?#\'"`;&|<>(){}\\\\]{1,512})@',
  'hooks\\.slack\\.com\\/services\\/\\w{1,20}\\/\\w{1,20}\\/(\\w{16,})',
  '\\bBearer ((?=[\\w.~+=-]{0,200}\\d)[\\w.~+=-][\\w.~+/=-]{15,})',
].map((source) => new RegExp(source, 'dg'));

const WORDS_OF_COMMAND = '[^\\n;&|]{0,300}?';

/** Each ends where a secret begins. */
const INTRODUCTIONS = [
  /\bauthorization["']?: ?["']?(?:bearer|basic|token|bot|apikey) /gi,
  /["']authorization: ?(?=[\w.+/=-]{12,}["'])/gi,
  /["']cookie: ?[\w.-]{1,64}=/gi,
  new RegExp(`\\b(?:mysql\\w{0,6}|mariadb) (?:${WORDS_OF_COMMAND} )?-p(?!rint|rune|erm |ath )`, 'g'),
  /\b(?:sshpass|(?:docker|podman|az) login) (?:(?!ssh |scp )[^\s;&|]{1,80} ){0,6}?-p ?/g,
  new RegExp(`\\bredis-cli (?:${WORDS_OF_COMMAND} )?-a `, 'g'),
  new RegExp(`\\bcurl (?:${WORDS_OF_COMMAND} )?(?:-[a-zA-Z]{0,4}u ?|--(?:proxy-)?user[ =])["']?[\\w.@+-]{0,80}:`, 'g'),
  /\baws configure set (?:aws_secret_access_key|aws_session_token) /g,
];

/** `NAME=`, `--name `, `"name": `, `name = ` and `Name: `. A space after `NAME=` starts a command. */
const LABEL = /(?<![\w.-])(?:(--[\w-]{1,60}) +(?!-)|([\w.-]{1,80})(=(?!=)|\\?["']?: ?| = ))/g;
const HINT = /pass|secret|token|key|auth|pwd|pat\b/i;

export function findShapes(text: string): Span[] {
  const spans: Span[] = [];
  for (const shape of SHAPES) {
    shape.lastIndex = 0;
    for (let match = shape.exec(text); match; match = shape.exec(text)) {
      const span = match.indices?.[1];
      if (span) spans.push(span);
    }
  }
  if (text.includes('PRIVATE KEY')) findKeyLines(text, spans);

  let context: Context | undefined;
  const takeValue = (pattern: RegExp, name: string, run = INERT_RUN): void => {
    context ??= contextOf(text);
    const span = valueAt(text, pattern.lastIndex, run);
    if (!span) return;
    if (isSafeToHide(text, span, name, context)) spans.push(span);
    else if (!ALL_INERT.test(text.slice(...span))) return;
    pattern.lastIndex = span[1];
  };
  for (const introduction of INTRODUCTIONS) {
    introduction.lastIndex = 0;
    while (introduction.test(text)) takeValue(introduction, '');
  }
  if (!HINT.test(text)) return spans;
  LABEL.lastIndex = 0;
  for (let match = LABEL.exec(text); match; match = LABEL.exec(text)) {
    const name = match[1] ?? match[2] ?? '';
    if (!HINT.test(name) || !labelsSecret(name) || !isAssignment(text, match)) continue;
    // In `/a/TOKEN=b/.env` the rest of the path must stay.
    takeValue(LABEL, name, text[match.index - 1] === '/' ? INERT_SEGMENT : INERT_RUN);
  }
  return spans;
}

/** Tells `password: x` in a header or a file from the same words in a sentence. */
function isAssignment(text: string, { 0: label, 2: name = '', 3: sign, index }: RegExpExecArray): boolean {
  if (sign === undefined || sign === '=') return true;
  const after = text.slice(index + label.length, index + label.length + 300);
  if (/["']/.test(sign)) return /^\\?["']/.test(after);
  if (sign === ':') return false;
  const before = text.slice(Math.max(0, index - 40), index);
  if (sign === ': ' && name.includes('-') && /["']$/.test(before)) return true;
  if (/^(["'])[^\s"']+\1/.test(after)) return true;
  // Alone on its line, as in YAML and INI; but not `token = self.token` or `password: string`.
  return /(^|\n)[ \t-]*$/.test(before) && /^(?![a-z_]+\.|str(ing)?\b)[^\s(;,]+(\r?\n|$)/.test(after);
}

function valueAt(text: string, at: number, run: RegExp): Span | undefined {
  const quote = /^\\?["']/.exec(text.slice(at, at + 2))?.[0];
  if (quote) {
    const start = at + quote.length;
    const end = text.indexOf(quote, start);
    return end > start ? [start, end] : undefined;
  }
  run.lastIndex = at;
  return run.test(text) ? [at, run.lastIndex] : undefined;
}

type Context = {
  /** Where a quoted string surely begins. */
  openingQuotes: Set<number>;
  /** Variables that the text expands. */
  expanded: Set<string>;
  /** It may run text as code. */
  evaluates: boolean;
  /** It has a program that takes any word as a file to change or a program to run. */
  actsOnWords: boolean;
};

function contextOf(text: string): Context {
  const openingQuotes = new Set<number>();
  const syntax = /\\.|['"`#]|<<|\$[('{]/gs;
  let inDouble = false;
  for (let match = syntax.exec(text); match; match = syntax.exec(text)) {
    const [found] = match;
    if (found[0] === '\\') continue;
    if (found === '"') {
      inDouble = !inDouble;
      if (inDouble) openingQuotes.add(match.index);
    } else if (found === "'" && !inDouble) {
      openingQuotes.add(match.index);
      syntax.lastIndex = text.indexOf("'", match.index + 1) + 1 || text.length;
    } else if (!inDouble || /^(`|\$[({])$/.test(found)) {
      // Comments, heredocs and substitutions have quoting rules of their own.
      break;
    }
  }
  return {
    openingQuotes,
    expanded: new Set(Array.from(text.matchAll(/\$\{?(\w+)/g), ([, name = '']) => name)),
    evaluates: /\b(eval|ssh|watch|trap|alias)\s|\$\{!|\b(ba|z|da|k)?sh\s+-\w*c|\|\s*(ba|z|da|k)?sh\b/.test(text),
    actsOnWords: /(?<![\w.-])(rm|mv|cp|ln|tee|shred|chmod|chown|env|exec|xargs|eval|time)\s/.test(text),
  };
}

function isSafeToHide(text: string, [start, end]: Span, name: string, context: Context): boolean {
  const value = text.slice(start, end);
  if (PATH.test(value) || SWITCH.test(value) || LOOKUP.test(value)) return false;
  const expanded = context.expanded.has(name);
  if (ALL_INERT.test(value)) {
    const isOwnWord = text[start - 1] === ' ';
    return text[end] !== '(' && !(PLAIN_WORD.test(value) && (expanded || (isOwnWord && context.actsOnWords)));
  }
  if (expanded || context.evaluates || !context.openingQuotes.has(start - 1)) return false;
  return text[start - 1] === "'" || !/[$`\\]/.test(value);
}

const KEY_START = /-----BEGIN [A-Z0-9 ]{0,20}PRIVATE KEY(?: BLOCK)?-----/g;
const KEY_LINE = /(?:\s|\\[rn]){1,40}(?:[A-Za-z-]{4,12}: [\w ,.-]{1,80}|([A-Za-z0-9+/]+={0,2})(?![\w+/=.]))/dy;

/** Only the base64 of a private key: commands put between its first and last lines stay in sight. */
function findKeyLines(text: string, spans: Span[]): void {
  for (const { 0: first, index } of text.matchAll(KEY_START)) {
    let span: Span | undefined;
    KEY_LINE.lastIndex = index + first.length;
    for (let match = KEY_LINE.exec(text); match; match = KEY_LINE.exec(text)) {
      const [start, end] = match.indices?.[1] ?? [];
      if (start === undefined || end === undefined) {
        if (span) break;
        continue;
      }
      const line = text.slice(start, end);
      if (!/[A-Z=]/.test(line) || /^\/(usr|s?bin|home|tmp|opt|var)\//.test(line)) break;
      span = [span?.[0] ?? start, end];
    }
    if (span) spans.push(span);
  }
}
