// What a release stored must open, whole, in every later one. See docs/store.md.
import { execFileSync } from 'node:child_process';
import { readdirSync, readFileSync } from 'node:fs';
import { expect, onTestFinished, test } from 'vitest';
import { call, seeing } from '../support/agent-task.ts';
import { database } from '../support/database.ts';
import { describeWith } from '../support/needs.ts';
import { OWNER } from '../support/telegram-server.ts';
import { world } from '../support/world.ts';
import { HOME, homeMachine } from './home-machine.ts';
import { migrationsInSource } from './migrations.ts';

const FIXTURES = 'test/store/fixtures';
const releases = readdirSync(FIXTURES);
const recorded = (release, file) => JSON.parse(readFileSync(`${FIXTURES}/${release}/${file}`, 'utf8'));

function unpack(release, w) {
  execFileSync('tar', ['-xzf', `${FIXTURES}/${release}/home.tar.gz`, '--no-same-owner', '-C', w.home]);
  return w.path('~/.cordon/state.db');
}

test.each(releases)('no migration of %s has been edited or removed', (release) => {
  const now = migrationsInSource();
  for (const [part, steps] of Object.entries(recorded(release, 'migrations.json'))) {
    expect(now[part]?.slice(0, steps.length), `Add a step to the end of ${part} instead`).toEqual(steps);
  }
});

test('some fixture has had every migration', () => {
  expect(releases.map((release) => recorded(release, 'migrations.json'))).toContainEqual(migrationsInSource());
});

test('every table has rows in some fixture', () => {
  const tablesOf = (db) => db.prepare("SELECT name FROM pragma_table_list WHERE name NOT LIKE 'sqlite%'").pluck().all();
  const filled = releases.flatMap((release) => {
    const db = database(unpack(release, world({ git: false })));
    onTestFinished(() => void db.close());
    return tablesOf(db).filter((table) => db.prepare(`SELECT 1 FROM ${table}`).get());
  });
  const today = database(':memory:').exec(Object.values(migrationsInSource()).flat().join(';'));
  expect(tablesOf(today)).toContain('audit_events');
  expect(tablesOf(today).filter((table) => !filled.includes(table))).toEqual([]);
});

for (const release of releases) {
  async function machineWithHome(script = []) {
    const machine = await homeMachine(script);
    return { ...machine, storeFile: unpack(release, machine.w) };
  }

  describeWith(['bubblewrap'], `a home of ${release}`, () => {
    test('lists all that it listed then', async () => {
      const { json } = await machineWithHome();
      for (const [words, items] of Object.entries(recorded(release, 'listings.json'))) {
        expect(await json(words.split(' ')), words).toMatchObject(items);
      }
    });

    test('goes on with its sessions, trust, grants, checkpoints, skills and audit', async () => {
      const { cordon, json, w } = await machineWithHome();
      const inSession = await cordon(['exec', '--session', 'fix', 'echo $PWD $TAG; cat /tmp/note']);
      expect(inSession).toBe(`${HOME}/project/sub v2\nkept`);
      expect(await cordon(['config', 'get', 'terminal.timeout'])).toBe('77');
      await cordon(['undo', '1']);
      expect([w.read('notes.txt'), w.read('stale/draft')]).toEqual(['first draft\n', '']);
      await cordon(['exec', 'rm -rf stale']);
      expect(await json(['audit', '--limit', '1'])).toMatchObject([{ approvedBy: 'allowlist' }]);
      await cordon(['skills', 'restore', 'gauge', '1']);
      expect(w.read('~/.cordon/skills/gauge/SKILL.md')).toContain('Read the old gauge.');
      await cordon(['audit', 'verify', '--expect', recorded(release, 'listings.json')['audit verify'][0].head]);
    });

    test('sends what was waiting, and goes on with the chat, its memory and its skill', async () => {
      const script = [call('skill_view', { name: 'gauge' }), seeing(({ content }) => content)];
      const { gateway, telegram, model } = await machineWithHome(script);
      gateway();
      await telegram.message('The stale drafts are gone.');
      // Telegram's ids never start over, and the stand-in's do.
      telegram.say(OWNER, 'What next?', { message_id: 5000 });
      await telegram.message('Read the new gauge.');
      const [{ system, messages }] = model.requests;
      for (const text of ['Be terse.', 'Prefers coffee', 'The café opens at nine']) expect(system).toContain(text);
      expect(messages).toMatchObject([
        { role: 'user', content: 'Clear the stale drafts.' },
        { role: 'assistant', toolCalls: [{ name: 'terminal' }] },
        { role: 'tool' },
        { role: 'assistant', content: 'The stale drafts are gone.' },
        { role: 'user', content: 'What next?' },
      ]);
    });

    test('is refused and kept, once a newer Cordon has migrated it', async () => {
      const { cordon, storeFile } = await machineWithHome();
      database(storeFile).exec('UPDATE migrations SET version = 99').close();
      const before = readFileSync(storeFile);
      for (const words of ['audit', 'gc', 'usage', 'search gauge', 'memory add x', 'skills list', 'cron list']) {
        await cordon(words.split(' '), 125, 'written by a newer Cordon');
      }
      expect(readFileSync(storeFile).equals(before)).toBe(true);
    });
  });
}
