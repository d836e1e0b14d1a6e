import { type EditorTheme, type MarkdownTheme, visibleWidth, wrapTextWithAnsi } from '@earendil-works/pi-tui';
import { visibleLines } from '../../../base/text/format.ts';
import { paint } from '../../shared/format/paint.ts';

const styled = (style: Parameters<typeof paint>[0]) => (text: string) => paint(style, text);

export const bold = styled('bold');
export const dim = styled('dim');
export const accent = styled('cyan');
const green = styled('green');
export const red = styled('red');
export const yellow = styled('yellow');

/** Anyone's text, as lines that a terminal shows and does not obey. */
export function safeLines(text: string): string[] {
  return visibleLines(text.replaceAll('\r\n', '\n').replace(/\n$/, '')).split('\n');
}

export function diffLine(line: string): string {
  if (/^(diff |--- |\+\+\+ |@@)/.test(line)) return dim(line);
  return line.startsWith('+') ? green(line) : line.startsWith('-') ? red(line) : line;
}

/** Without colour, the marks stay. */
function emphasis(style: Parameters<typeof paint>[0], mark: string): (text: string) => string {
  return (text) => (paint(style, text) === text ? mark + text + mark : paint(style, text));
}

export const MARKDOWN_THEME: MarkdownTheme = {
  heading: accent,
  link: accent,
  linkUrl: dim,
  code: emphasis('cyan', '`'),
  codeBlock: accent,
  codeBlockBorder: dim,
  quote: dim,
  quoteBorder: dim,
  hr: dim,
  listBullet: accent,
  bold,
  italic: styled('italic'),
  strikethrough: emphasis('strikethrough', '~~'),
  underline: styled('underline'),
};

export const EDITOR_THEME: EditorTheme = {
  borderColor: dim,
  selectList: { selectedPrefix: accent, selectedText: accent, description: dim, scrollInfo: dim, noMatch: dim },
};

const LEAST_ROOM = 20;

/** Breaks a line between words. A row of a table goes on under its last cell, if that leaves room. */
export function wrapped(line: string, width: number): string[] {
  if (visibleWidth(line) <= width) return [line];
  const head = line.slice(0, line.includes('  ') ? line.lastIndexOf('  ') + 2 : 0);
  const hasRoom = width - visibleWidth(head) >= LEAST_ROOM;
  const indent = hasRoom ? visibleWidth(head) : Math.min(head.length, 2);
  const [first, ...rest] = wrapTextWithAnsi(hasRoom ? line.slice(head.length) : line, width - indent);
  return [`${hasRoom ? head : ''}${first}`, ...rest.map((piece) => ' '.repeat(indent) + piece)];
}
