import { isDeepStrictEqual } from 'node:util';
import { type Document, isCollection, isMap, isNode, isScalar, isSeq, type Pair, stringify } from 'yaml';
import { CordonError } from '../base/errors.ts';
import { formatKey, isMapping, valueAt, withValue } from './plain.ts';
import type { ConfigText } from './text-file.ts';
import { keyText, parseYaml } from './yaml-document.ts';

// The library prints a whole document in its own layout, which moves comments and respaces lines that nobody changed.
// So an edit is first tried as a splice of the text, and either result counts only if it reads back as intended.

const BLOCK = { lineWidth: 0, blockQuote: false, doubleQuotedAsJSON: true } as const;
// Only new text is quoted: what was read keeps its style.
const QUOTED = { ...BLOCK, blockQuote: true, defaultStringType: 'QUOTE_DOUBLE', defaultKeyType: 'PLAIN' } as const;

function inline(value: unknown): string {
  // Inside brackets, so that commas and brackets in text are quoted wherever it ends up.
  const listed = stringify([value], { ...BLOCK, collectionStyle: 'flow', flowCollectionPadding: false }).trim();
  return listed.includes('\n') ? JSON.stringify(value) : listed.slice(1, -1);
}

const rangeOf = (node: unknown): [number, number] =>
  isNode(node) && node.range ? [node.range[0], node.range[1]] : [0, 0];
const isBlock = (node: unknown): boolean => isCollection(node) && !node.flow;
const isBlank = (node: unknown): boolean => isScalar(node) && node.value === null;
const replace = (text: string, [from, to]: [number, number], by: string): string =>
  text.slice(0, from) + by + text.slice(to);
const lineStart = (text: string, offset: number): number => text.slice(0, offset).lastIndexOf('\n') + 1;
const columnOf = (text: string, node: unknown): number => rangeOf(node)[0] - lineStart(text, rangeOf(node)[0]);

/** Where the last value ends. A block's own range also takes in the comments after it. */
function endOf(node: unknown): number {
  if (isMap(node) && !node.flow) return endOf(node.items.at(-1)?.value ?? node.items.at(-1)?.key);
  return isSeq(node) && !node.flow ? endOf(node.items.at(-1)) : rangeOf(node)[1];
}

function lineEnd(text: string, offset: number): number {
  const end = text.indexOf('\n', offset - 1);
  return end < 0 ? text.length : end;
}

function addLines(text: string, after: number, column: number, value: unknown): string {
  const lines = stringify(value, BLOCK).trimEnd().replace(/^/gm, ' '.repeat(column));
  return replace(text, [lineEnd(text, after), lineEnd(text, after)], `\n${lines}`);
}

function addInline(text: string, collection: unknown, last: unknown, items: string): string {
  const at = last ? rangeOf(last)[1] : rangeOf(collection)[0] + 1;
  return replace(text, [at, at], last ? `, ${items}` : items);
}

/** The deepest part of the path that the file has. */
function descend(document: Document, keyPath: readonly string[]) {
  let [parent, node]: unknown[] = [undefined, document.contents];
  let pair: Pair | undefined;
  let depth = 0;
  for (; depth < keyPath.length && isMap(node); depth++) {
    const next = node.items.find((item) => keyText(item.key) === keyPath[depth]);
    if (!next) break;
    [parent, pair, node] = [node, next, next.value];
  }
  return { parent, pair, node, missing: keyPath.slice(depth) };
}

function spliceValue(text: string, document: Document, keyPath: readonly string[], value: unknown): string | undefined {
  const { parent, pair, node, missing } = descend(document, keyPath);
  const nested = withValue({}, missing, value);
  if (value === undefined) {
    if (!pair || !isBlock(parent)) return undefined;
    return replace(text, [lineStart(text, rangeOf(pair.key)[0]), lineEnd(text, endOf(node)) + 1], '');
  }
  if (!pair && (!node || isBlock(node) || isBlank(node))) {
    if (node && columnOf(text, node) > 0 && isBlock(node))
      return addLines(text, endOf(node), columnOf(text, node), nested);
    return `${text}${text && !text.endsWith('\n') ? '\n' : ''}${stringify(nested, BLOCK)}`;
  }
  if (missing.length > 0 && isMap(node)) {
    if (node.flow) return addInline(text, node, node.items.at(-1)?.value, inline(nested).slice(1, -1));
    return addLines(text, endOf(node), columnOf(text, node), nested);
  }
  if (!pair || isBlock(node)) return undefined;
  const [start, end] = rangeOf(node);
  if (start < end) return replace(text, [start, end], inline(nested));
  const colon = text.indexOf(':', rangeOf(pair.key)[1]) + 1;
  if (typeof nested === 'object' && isBlock(parent)) return addLines(text, colon, columnOf(text, parent) + 2, nested);
  return replace(text, [colon, colon], ` ${inline(nested)}`);
}

function reprint(document: Document, keyPath: readonly string[], value: unknown): string {
  const { pair, node, missing } = descend(document, keyPath);
  const fresh = document.createNode(withValue({}, missing, value));
  if (value === undefined) document.deleteIn(keyPath);
  else if (missing.length > 0 && isMap(node) && isMap(fresh)) node.items.push(...fresh.items);
  else {
    if (isNode(node)) Object.assign(fresh, { comment: node.comment, commentBefore: node.commentBefore });
    if (pair) pair.value = fresh;
    else document.contents = fresh;
  }
  return document.toString(QUOTED);
}

/** A section whose last key is gone reads back as nothing, which means the same. */
function withoutEmpty(value: unknown): unknown {
  if (!isMapping(value)) return value;
  const entries = Object.entries(value).map(([key, item]) => [key, withoutEmpty(item)]);
  return entries.length > 0 ? Object.fromEntries(entries) : null;
}

function firstThatReadsBack(
  file: ConfigText,
  key: string,
  wanted: unknown,
  attempts: (() => string | undefined)[],
): string {
  for (const attempt of attempts) {
    try {
      const text = attempt();
      if (text === undefined) continue;
      const { value } = parseYaml({ ...file, format: { ...file.format, notUtf8: undefined }, text });
      if (isDeepStrictEqual(withoutEmpty(value), withoutEmpty(wanted))) return text;
    } catch {
      // What does not parse is one more result that does not read back.
    }
  }
  throw new CordonError(
    'CONFIG',
    `Cannot change ${key} in ${file.path} and nothing else: an anchor or alias may share it. Edit the file by hand.`,
  );
}

function parseSections(file: ConfigText, keyPath: readonly string[]) {
  const yaml = parseYaml(file);
  for (let depth = 0; depth < keyPath.length; depth++) {
    const above = keyPath.slice(0, depth);
    if (isMapping(valueAt(yaml.value, above) ?? {})) continue;
    const what = depth === 0 ? 'the file' : formatKey(above);
    throw new CordonError(
      'CONFIG',
      `${yaml.locate(above)}: ${what} is not a section, so it cannot take ${keyPath[depth]}.`,
    );
  }
  return yaml;
}

/** The file's text with one value set, or with undefined removed. */
export function textWithValue(file: ConfigText, keyPath: readonly string[], value: unknown): string {
  const { value: before, document } = parseSections(file, keyPath);
  if (isDeepStrictEqual(valueAt(before, keyPath), value)) return file.text;
  return firstThatReadsBack(file, formatKey(keyPath), withValue(before, keyPath, value), [
    () => spliceValue(file.text, document, keyPath, value),
    () => reprint(document, keyPath, value),
  ]);
}

/** The file's text with those of the items that it lacks at the end of a list. */
export function textWithItems(file: ConfigText, keyPath: readonly string[], items: readonly string[]): string {
  const { value: before, document, locate } = parseSections(file, keyPath);
  const list = valueAt(before, keyPath) ?? [];
  if (!Array.isArray(list)) {
    throw new CordonError('CONFIG', `${locate(keyPath)}: ${formatKey(keyPath)} is not a list. Write it as [a, b].`);
  }
  const added = [...new Set(items)].filter((item) => !list.includes(item));
  if (added.length === 0) return file.text;
  const { node, missing } = descend(document, keyPath);
  if (missing.length > 0 || !isSeq(node)) return textWithValue(file, keyPath, [...list, ...added]);
  return firstThatReadsBack(file, formatKey(keyPath), withValue(before, keyPath, [...list, ...added]), [
    () =>
      node.flow
        ? addInline(file.text, node, node.items.at(-1), added.map(inline).join(', '))
        : addLines(file.text, endOf(node), columnOf(file.text, node), added),
    () => {
      node.items.push(...added.map((item) => document.createNode(item)));
      return document.toString(QUOTED);
    },
  ]);
}
