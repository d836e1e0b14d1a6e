import {
  type Alias,
  Composer,
  type CST,
  type Document,
  isAlias,
  isMap,
  isNode,
  isScalar,
  isSeq,
  Lexer,
  LineCounter,
  type Node,
  Parser,
  type Scalar,
  visit,
  type YAMLError,
  type YAMLMap,
} from 'yaml';
import { CordonError } from '../base/errors.ts';
import { isMapping, type KeyPath, type Mapping } from './plain.ts';
import type { ConfigText } from './text-file.ts';

const MAX_DEPTH = 32;
/** Counted with every alias expanded. */
const MAX_VALUES = 100_000;
const MAX_CHARACTERS = 4 * 1024 * 1024;

export type YamlDocument = {
  /** Plain data with nothing shared. An empty file is an empty section. */
  value: unknown;
  document: Document;
  /** `file:line` of a key, or of the nearest section above it that is in the file. */
  locate(keyPath: KeyPath): string;
  textAt(keyPath: KeyPath): string | undefined;
};

type Refuse = (offset: number, why: string) => never;

const TOO_DEEP = `nested more than ${MAX_DEPTH} levels deep, which is the limit.`;
const TOO_MANY = `holds more than ${MAX_VALUES} keys and values or 4 MiB of text, counting what aliases repeat, which is the limit.`;
const NO_BREAK_SPACE = 'this line has a no-break space, as text copied from a web page does. Use an ordinary one.';
const QUOTE_IT = 'If it is meant as text, put it in quotes.';

function* tokensOf(text: string, lines: LineCounter, refuse: Refuse): Generator<CST.Token> {
  const parser = new Parser(lines.addNewLine);
  lines.addNewLine(0);
  let count = 0;
  // Limits are checked while reading, since a megabyte of brackets takes seconds to compose.
  for (const lexeme of new Lexer().lex(text)) {
    for (const token of parser.next(lexeme)) {
      yield token;
      // Only the first error is shown, and each further one costs a stack trace.
      if (token.type === 'error') return;
    }
    if (parser.stack.length > MAX_DEPTH + 2) refuse(parser.offset, TOO_DEEP);
    if ((lexeme === ',' || lexeme === '-' || lexeme === ':') && ++count > MAX_VALUES) refuse(parser.offset, TOO_MANY);
  }
  yield* parser.end();
}

function explain(error: YAMLError, line: string): string {
  if (error.code === 'TAB_AS_INDENT' || /^ *\t/.test(line)) return 'YAML cannot be indented with tabs. Use spaces.';
  if (line.includes('\u00a0')) return NO_BREAK_SPACE;
  if (line.startsWith('```')) return 'this is a Markdown fence. Remove it, and the one that closes it.';
  if (/^(<{7}|={7}|>{7})/.test(line)) return 'this is the marker of a merge conflict. Resolve the conflict.';
  if (error.code === 'TAG_RESOLVE_FAILED') return `a value that starts with "!" is a YAML tag. ${QUOTE_IT}`;
  if (error.code === 'BLOCK_AS_IMPLICIT_KEY') {
    return 'not valid YAML: check the indentation of this line and the next, and put a value that holds ": " in quotes.';
  }
  return `not valid YAML: ${error.message.split('\n')[0]?.slice(0, 200)}.`;
}

function aliasTargets(document: Document): Map<Alias, Node | undefined> {
  const anchors = new Map<string, Node>();
  const targets = new Map<Alias, Node | undefined>();
  visit(document, {
    Node(_, node) {
      if (isAlias(node)) targets.set(node, anchors.get(node.source));
      else if (node.anchor) anchors.set(node.anchor, node);
    },
  });
  return targets;
}

const startOf = (node: unknown): number => (isNode(node) && node.range ? node.range[0] : 0);

/** Keys are text as typed, so that `22:` and `on:` are names. */
export function keyText(key: unknown): string | undefined {
  return isScalar(key) ? (key.source ?? String(key.value)) : undefined;
}

/** The library's own conversion finds duplicates in quadratic time, and does not bound what merge keys expand to. */
function toPlain(document: Document, targets: Map<Alias, Node | undefined>, file: ConfigText, refuse: Refuse): unknown {
  let values = 0;
  let characters = 0;

  function scalar(node: Scalar): unknown {
    const text = node.source ?? '';
    characters += text.length;
    if (file.format.notUtf8 && text.includes('\ufffd')) {
      refuse(startOf(node), 'this text is not UTF-8, so its letters cannot be told. Save the file as UTF-8.');
    }
    if (node.type === 'PLAIN' && /^[“‘„].*[”’“]$/.test(text)) {
      refuse(startOf(node), 'curly quotes do not quote in YAML. Use " or \' instead.');
    }
    return typeof node.value === 'object' && node.value !== null ? text : node.value;
  }

  function mapping(node: YAMLMap, depth: number): Mapping {
    const own = new Map<string, unknown>();
    const merged: [string, unknown][] = [];
    for (const pair of node.items) {
      const at = startOf(pair.key);
      const key = keyText(pair.key) ?? refuse(at, `a key must be a plain name. ${QUOTE_IT}`);
      if (key.startsWith('\u00a0')) refuse(at, NO_BREAK_SPACE);
      if (key === '__proto__') refuse(at, '"__proto__" cannot be a key. Choose another name.');
      if (own.has(key)) refuse(at, `duplicate key "${key}": it is already set above. Join the two, or remove one.`);
      convert(pair.key, depth);
      const value = convert(pair.value, depth + 1);
      if (key !== '<<') own.set(key, value);
      for (const section of key === '<<' ? [value].flat().reverse() : []) {
        if (!isMapping(section)) refuse(at, '"<<" takes an alias of a section, or a list of them.');
        for (const entry of Object.entries(section)) merged.push(entry);
      }
    }
    return Object.fromEntries([...merged, ...own]);
  }

  function convert(node: unknown, depth: number): unknown {
    if (depth > MAX_DEPTH) refuse(startOf(node), TOO_DEEP);
    if (++values > MAX_VALUES || characters > MAX_CHARACTERS) refuse(startOf(node), TOO_MANY);
    if (isAlias(node)) {
      const unknown = `"*${node.source.slice(0, 40)}" is read as an alias, and no anchor has that name. ${QUOTE_IT}`;
      return convert(targets.get(node) ?? refuse(startOf(node), unknown), depth);
    }
    if (isMap(node)) return mapping(node, depth);
    // Nobody lists a null: in `safe_roots: [~]` it is the home folder.
    if (isSeq(node)) return node.items.map((item) => convert(item, depth + 1) ?? (keyText(item) === '~' ? '~' : null));
    return isScalar(node) ? scalar(node) : null;
  }

  return convert(document.contents, 0) ?? {};
}

export function parseYaml(file: ConfigText): YamlDocument {
  const lines = new LineCounter();
  const lineAt = (offset: number): string => `${file.path}:${lines.linePos(offset).line}`;
  const refuse: Refuse = (offset, why) => {
    throw new CordonError('CONFIG', `${lineAt(offset)}: ${why}`);
  };

  const composer = new Composer({ uniqueKeys: false, schema: 'core' });
  let first: Document.Parsed | undefined;
  for (const parsed of composer.compose(tokensOf(file.text, lines, refuse), true, file.text.length)) {
    const error = parsed.errors[0] ?? parsed.warnings.find(({ code }) => code === 'TAG_RESOLVE_FAILED');
    if (error) refuse(error.pos[0], explain(error, file.text.split('\n')[lines.linePos(error.pos[0]).line - 1] ?? ''));
    if (first && keyText(parsed.contents) !== '') {
      refuse(parsed.range[0], 'a second YAML document starts here. Remove the "---".');
    }
    first ??= parsed;
  }
  const document = first ?? refuse(0, 'not valid YAML.');
  const targets = aliasTargets(document);

  function find(keyPath: KeyPath): { offset: number; node: unknown } {
    let node: unknown = document.contents;
    let offset = startOf(node);
    for (const key of keyPath) {
      if (isAlias(node)) node = targets.get(node);
      const pair = isMap(node) ? node.items.find((item) => keyText(item.key) === key) : undefined;
      node = isSeq(node) && typeof key === 'number' ? node.items[key] : pair?.value;
      if (pair || node) offset = startOf(pair?.key ?? node);
    }
    return { offset, node: isAlias(node) ? targets.get(node) : node };
  }

  return {
    value: toPlain(document, targets, file, refuse),
    document,
    locate: (keyPath) => lineAt(find(keyPath).offset),
    textAt: (keyPath) => keyText(find(keyPath).node),
  };
}
