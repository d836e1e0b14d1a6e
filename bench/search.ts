// The cost of a search over 10,000 messages and over 100,000, measured in turns. docs/benchmarks.md has the figures.
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { openConversations } from '../src/agent/conversations/conversations.ts';
import { Archive } from '../src/agent/memory/archive.ts';
import { openStore } from '../src/base/store/store.ts';
import { race, run } from './measure.ts';

const SIZES = [10_000, 100_000];
const PLANTED = 10;
const MOST = 3;
const root = mkdtempSync(join(tmpdir(), 'cordon-bench-'));

let seed = 1;
function random() {
  seed = (seed * 48271) % 2147483647;
  return seed / 2147483647;
}

/** As in a language, a word's share falls with its rank: w1 is in most messages. */
const word = () => `w${Math.floor(50_000 ** random())}`;
const han = () => String.fromCodePoint(0x4e00 + Math.floor(2000 ** random()));
const text = (n) => (n % 10 ? Array.from({ length: 40 }, word).join(' ') : Array.from({ length: 40 }, han).join(''));

/** Both stores have the same number of answers, spread evenly, so only the haystack differs. */
function fill(size) {
  const home = join(root, String(size));
  const store = openStore(home);
  const conversations = openConversations(store, (each) => each);
  const start = () => conversations.start({ frontEnd: 'run', backend: 'local', workspace: '/project' });
  const hundred = store.db.transaction((first) => {
    const conversation = start();
    for (let n = first; n < first + 100; n += 1) {
      const needle = n % (size / PLANTED) === 1 ? '\nw1 Zürich 麒麟' : '';
      conversation.append({ role: 'user', content: text(n) + needle });
    }
  });
  for (let done = 0; done < size; done += 100) hundred(done);
  const archive = new Archive(store);
  archive.catchUp();
  return { home, store, archive, conversation: start() };
}

const searchFor =
  (query, expected) =>
  ({ archive }) => {
    const { length } = archive.search({ query, limit: 20 });
    if (length !== expected) throw new Error(`${query} found ${length} messages, not ${expected}`);
  };

function appendOne({ conversation, archive }) {
  conversation.append({ role: 'user', content: text(1) });
  archive.catchUp();
}

const wholeProcess = ({ home }) =>
  run([process.execPath, 'dist/cordon.cjs', 'search', 'zurich'], { env: { HOME: root, CORDON_HOME: home } });

try {
  const stores = SIZES.map(fill);
  console.log(`\nSearch: medians at ${SIZES.join(' and ')} messages`);
  for (const { name, work, isSelective, rounds = 100 } of [
    { name: 'a rare word', work: searchFor('zurich', PLANTED), isSelective: true },
    { name: 'a rare word and the commonest', work: searchFor('w1 zurich', PLANTED), isSelective: true },
    { name: 'two rare Chinese characters', work: searchFor('麒麟', PLANTED), isSelective: true },
    { name: 'the start of a rare word', work: searchFor('zuri', PLANTED), isSelective: true },
    { name: 'a rare word, whole process', work: wholeProcess, isSelective: true, rounds: 9 },
    { name: 'the commonest word, newest 20', work: searchFor('w1', 20) },
    { name: 'no match, with the commonest', work: searchFor('w1 nowhere', 0), rounds: 9 },
    { name: 'store and index a message', work: appendOne },
  ]) {
    const contenders = Object.fromEntries(stores.map((each) => [each.home, () => work(each)]));
    const [small, large] = (await race(contenders, { rounds, idleMs: 0 })).map(({ median }) => median);
    const missed = isSelective && large / small > MOST;
    if (missed) process.exitCode = 1;
    const ms = (value) => `${value.toFixed(2).padStart(9)} ms`;
    console.log(
      `  ${name.padEnd(32)}${ms(small)}${ms(large)}  x${(large / small).toFixed(2)}${missed ? `, over x${MOST}` : ''}`,
    );
  }
  for (const { store } of stores) store.close();
} finally {
  rmSync(root, { recursive: true });
}
