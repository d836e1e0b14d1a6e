// What a supervisor says of the key stores on its target: each file's name, mode, owner, size and times of change, and
// nothing of what it holds. It looks after each request and when it is told to quit, so this adds no round trip.
import { posix } from 'node:path';
import { quote } from '../base/text/quote.ts';
import { compact } from './script-text.ts';
import script from './scripts/key-stores.sh';

export type Stamp = {
  mode: number;
  /** The owner and group. */
  access: string;
  /** Differs after any change to the file. */
  version: string;
  /** Differs after the file is written or replaced, but not after a change of mode or owner. */
  content: string;
  /** Whether its last change came before the latest request began. */
  isOlder?: boolean;
};

/** By path. Undefined when the target could not list them. */
export type KeyListing = Map<string, Stamp> | undefined;

export type KeyStoreOptions = {
  /** Under the home, with no spaces or wildcards. */
  names: readonly string[];
  /** Gets the listings that no request takes. */
  onListing(listing: KeyListing): void;
};

const MAX_LISTING = 8 * 1024 * 1024;

/** Defines the supervisor's `note_start` and `list_key_stores WHEN`. */
export const keyStoreFunctions = (options: KeyStoreOptions | undefined): string =>
  options
    ? `_key_stores=${quote(options.names.join(' '))}\n${compact(script)}`
    : 'note_start() { :; }; list_key_stores() { :; }';

/** The time of any change follows the mode, owner, group, inode and size, and sorts as text. `~` leads to the last write's. */
const timeIn = (fields: string): string => fields.split(' ').slice(5).join(' ').replace(/~.*/, '');

function parse(text: string, began: string): KeyListing {
  if (text.trim() && !text.trimEnd().endsWith('//')) return undefined;
  const listing = new Map<string, Stamp>();
  // No name holds two slashes, though one may hold a line break.
  for (const record of text.split('//\n')) {
    const bar = record.indexOf('|');
    if (bar < 0) continue;
    const [mode = '', user, group, ...version] = record.slice(0, bar).split(' ');
    const stamp = { mode: Number.parseInt(mode, 16), access: `${user}:${group}`, version: version.join(' ') };
    const time = timeIn(record.slice(0, bar));
    const content = stamp.version.replace(`${time}~`, '');
    listing.set(posix.normalize(record.slice(bar + 1)), { ...stamp, content, isOlder: time !== '' && time < began });
  }
  return listing;
}

/** Joins the pieces of one supervisor's listings. */
export function listingReader(onListing: (listing: KeyListing, when: string) => void): (reply: string) => void {
  const partial = new Map<string, string>();
  return (reply) => {
    const [word, what, ...rest] = reply.split(' ');
    const when = word === 'after' ? word : 'before';
    const text = partial.get(when) ?? '';
    if (what === 'piece') {
      if (text.length < MAX_LISTING) partial.set(when, text + rest.join(''));
      return;
    }
    partial.delete(when);
    const began = timeIn(rest.join(' '));
    onListing(text.length < MAX_LISTING ? parse(Buffer.from(text, 'base64').toString(), began) : undefined, when);
  };
}
