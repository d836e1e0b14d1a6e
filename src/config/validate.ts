import * as z from 'zod/mini';
// Reached as `z.core`, it would pull all of zod, with every locale, into the bundle.
import { $ZodObject } from 'zod/v4/core';
import { CordonError } from '../base/errors.ts';
import { suggest } from './nearest.ts';
import { formatKey, isMapping, type KeyPath, valueAt, withValue } from './plain.ts';

/** Where a value came from. */
export type ValueOrigin = {
  locate(keyPath: KeyPath): string;
  textAt?(keyPath: KeyPath): string | undefined;
};

type Issue = z.core.$ZodIssue;

const MAX_SHOWN = 10;
const MAX_MENDED = 1000;
const KINDS: Record<string, string> = {
  string: 'text',
  number: 'a number',
  int: 'a whole number',
  boolean: 'true or false',
  array: 'a list, such as [a, b]',
  object: 'a section of keys',
  record: 'a section of keys',
};
const FORMATS: Record<string, string> = { url: 'a URL' };
const BOOLEANS = new Map(Object.entries({ true: true, yes: true, on: true, false: false, no: false, off: false }));

/** Words for the issues that a schema has no message of its own for. */
function wording(issue: z.core.$ZodRawIssue): string | undefined {
  switch (issue.code) {
    case 'unrecognized_keys':
      // Only here is the schema at hand, so the message carries its keys to `problemsOf`.
      return issue.inst instanceof $ZodObject ? Object.keys(issue.inst._zod.def.shape).join(' ') : '';
    case 'invalid_type':
      return `expected ${KINDS[issue.expected] ?? issue.expected}`;
    case 'invalid_value': {
      // `false` is only another spelling of `off`.
      const values = issue.values.filter((value) => value !== false || !issue.values.includes('off'));
      return `expected ${values.join(', ').replace(/, (?!.*, )/, ' or ')}`;
    }
    case 'too_small':
      if (issue.origin === 'string' || issue.origin === 'array') {
        return issue.minimum === 1 ? 'must not be empty' : `expected a length of at least ${issue.minimum}`;
      }
      return `expected ${issue.inclusive ? 'at least' : 'more than'} ${issue.minimum}`;
    case 'too_big':
      return `expected ${issue.inclusive ? 'at most' : 'less than'} ${issue.maximum}`;
    case 'invalid_format':
      return `expected ${FORMATS[issue.format] ?? `text that matches ${issue.pattern ?? issue.format}`}`;
    case 'invalid_union':
      return '';
    default:
      return undefined;
  }
}

const isWrongKind = ({ path, code }: Issue): boolean =>
  path.length === 0 && (code === 'invalid_type' || code === 'invalid_value');

/** Of a union's forms, reports on the one that the user was writing. */
function narrow(issue: Issue): Issue[] {
  if (issue.code === 'invalid_key') return [{ ...issue, message: issue.issues[0]?.message ?? issue.message }];
  if (issue.code !== 'invalid_union') return [issue];
  const meant = issue.errors.find((issues) => !issues.some(isWrongKind));
  if (meant) return meant.flatMap((inner) => narrow({ ...inner, path: [...issue.path, ...inner.path] }));
  const forms = issue.errors.map((issues) => issues[0]?.message.replace(/^expected /, ''));
  return [{ ...issue, message: issue.message || `expected ${forms.join(', or ')}` }];
}

/** What the user plainly meant, where YAML's types and the schema's differ. */
function meaningOf(issue: Issue, written: unknown, origin: ValueOrigin): { value: unknown } | undefined {
  if (written === null) return typeof issue.path.at(-1) === 'string' ? { value: undefined } : undefined;
  if (issue.code !== 'invalid_type') return undefined;
  if (issue.expected === 'string' && (typeof written === 'number' || typeof written === 'boolean')) {
    return { value: origin.textAt?.(issue.path) ?? String(written) };
  }
  if (typeof written !== 'string') return undefined;
  if (issue.expected === 'number' && /^-?\d+(_\d{3})*(\.\d+)?$/.test(written)) {
    return { value: Number(written.replaceAll('_', '')) };
  }
  const flag = issue.expected === 'boolean' ? BOOLEANS.get(written.toLowerCase()) : undefined;
  return flag === undefined ? undefined : { value: flag };
}

function describe(written: unknown, keyPath: KeyPath): string {
  if (written === null) return 'nothing';
  if (typeof written === 'object') return Array.isArray(written) ? 'a list' : 'a section';
  // It may be a key pasted in the wrong place, or a whole file that is no config at all.
  const isPrivate = keyPath.length === 0 || /key|token|secret|password|headers|env/i.test(formatKey(keyPath));
  if (typeof written !== 'string') return String(written);
  return isPrivate ? 'other text' : JSON.stringify(written.length > 60 ? `${written.slice(0, 60)}…` : written);
}

function problemsOf(issue: Issue, root: unknown, under: KeyPath): { at: KeyPath; text: string }[] {
  const key = formatKey([...under, ...issue.path]);
  if (issue.code === 'unrecognized_keys') {
    const known = issue.message.split(' ').filter(Boolean);
    return issue.keys.slice(0, MAX_SHOWN + 1).map((name) => ({
      at: [...issue.path, name],
      text: `unknown key "${name.slice(0, 80)}"${key && ` in ${key}`}. ${suggest(name, known)}`,
    }));
  }
  const written = valueAt(root, issue.path);
  const message = issue.message.replace(/\.$/, '');
  if (written === undefined) return [{ at: issue.path, text: `${key} is missing: ${message}.` }];
  const shows = message.startsWith('expected') && issue.code !== 'invalid_key';
  let text = `${key && `${key}: `}${message}${shows ? `, but found ${describe(written, issue.path)}` : ''}.`;
  if (issue.code === 'invalid_value' && typeof written === 'string') {
    const hint = suggest(written, issue.values.map(String));
    if (hint.endsWith('?')) text += ` ${hint}`;
  }
  if (issue.code === 'invalid_type' && issue.expected === 'string' && isMapping(written)) {
    text += ' Put text that holds ": " in quotes.';
  }
  return [{ at: issue.path, text }];
}

/**
 * Parses `value`, or throws one error with the file, line and key of each mistake. A key with no value counts as
 * absent; a number is taken as text, and quoted digits or `yes` as a number or a flag, where the schema wants one.
 * `under` is the section that the value is in, for messages.
 */
export function validate<Output>(
  schema: z.core.$ZodType<Output>,
  value: unknown,
  origin: ValueOrigin,
  under: KeyPath = [],
): Output {
  const mended = new Set<string>();
  for (let current = value; ; ) {
    const result = z.safeParse(schema, current, { error: wording });
    if (result.success) return result.data;
    const issues = result.error.issues.flatMap(narrow);
    const before = mended.size;
    for (const issue of issues) {
      const meaning = meaningOf(issue, valueAt(current, issue.path), origin);
      if (!meaning || mended.size >= MAX_MENDED || mended.has(formatKey(issue.path))) continue;
      mended.add(formatKey(issue.path));
      current = withValue(current, issue.path, meaning.value);
    }
    if (mended.size > before) continue;

    const problems = issues.slice(0, MAX_SHOWN + 1).flatMap((issue) => problemsOf(issue, current, under));
    const lines = problems.slice(0, MAX_SHOWN).map(({ at, text }) => `${origin.locate(at)}: ${text}`);
    lines.sort(new Intl.Collator('en', { numeric: true }).compare);
    if (problems.length > MAX_SHOWN) lines.push('There are more mistakes after these.');
    throw new CordonError('CONFIG', lines.join('\n'));
  }
}
