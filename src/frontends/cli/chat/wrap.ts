import { visibleWidth, wrapTextWithAnsi } from '@earendil-works/pi-tui';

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
