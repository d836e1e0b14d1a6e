// What counts as a word, for the index, for queries and for finding the line that matched. The index stores its
// result, so a change here needs a migration that empties the index.

/** Accents of Latin, Greek and Cyrillic, the optional vowels of Hebrew and Arabic, and variation selectors. */
const MARKS = /[\u0300-\u036f]|[\u0591-\u05bd]|[\u064b-\u065f]|[\ufe00-\ufe0f]/g;
/** Letters that Unicode does not take apart. */
const PLAIN: Record<string, string> = {
  ß: 'ss',
  æ: 'ae',
  œ: 'oe',
  ø: 'o',
  ł: 'l',
  đ: 'd',
  ð: 'd',
  ħ: 'h',
  ı: 'i',
  ς: 'σ',
};
const SPECIAL = new RegExp(`[${Object.keys(PLAIN).join('')}]`, 'g');
/** Where spaces do not set words apart, each character is one, and a query is a phrase of them. */
const UNSPACED = /[\p{scx=Han}\p{scx=Hira}\p{scx=Kana}\p{sc=Hang}\p{sc=Thai}\p{sc=Laoo}\p{sc=Khmr}\p{sc=Mymr}\p{So}]/gu;
const WORD = /[\p{L}\p{N}\p{M}\p{So}]+/gu;

export function searchTokensOf(text: string): string[] {
  if (!/[\u0080-\uffff]/.test(text)) return text.toLowerCase().match(/[a-z0-9]+/g) ?? [];
  const folded = text.normalize('NFKD').toLowerCase().replace(MARKS, '').normalize('NFC');
  return (
    folded
      .replace(SPECIAL, (letter) => PLAIN[letter] ?? letter)
      .replace(UNSPACED, ' $& ')
      .match(WORD) ?? []
  );
}

/** A phrase for each part of a query between spaces. A phrase holds only words, so nothing in it is an operator. */
export function phrasesOf(query: string): string[] {
  const phrases = query.split(/\s+/).map((part) => searchTokensOf(part).join(' '));
  return [...new Set(phrases.filter(Boolean))];
}

/** How many of the phrases a text has. The last word of those among `starts` may go on. */
export function countPhrases(text: string, phrases: readonly string[], starts: readonly string[]): number {
  const words = ` ${searchTokensOf(text).join(' ')} `;
  return phrases.filter((phrase) => words.includes(starts.includes(phrase) ? ` ${phrase}` : ` ${phrase} `)).length;
}
