// Uses every part of Cordon that stores something, and keeps the home that results. See docs/store.md.
import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, mkdirSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:net';
import { expect, test } from 'vitest';
import { openStore } from '../../src/base/store/store.ts';
import { DetachedCommands } from '../../src/sessions/detached/records.ts';
import { call } from '../support/agent-task.ts';
import { skillText } from '../support/personal-agent.ts';
import { BOT_TOKEN, OWNER } from '../support/telegram-server.ts';
import { homeMachine, MODEL_KEY } from './home-machine.ts';
import { migrationsInSource } from './migrations.ts';

const CONFIG = `# Kept with its comments.
backends:
  local: { sandbox: required }
approvals: { mode: manual }
model: { default: scripted, provider: "custom:lan" }
providers:
  lan: { api: "\${MODEL_URL}", key_env: LAN_KEY }
prices:
  scripted: { input: 2, output: 8 }
gateway:
  telegram: { allowed_users: [${OWNER}], api_root: "\${TELEGRAM_URL}" }
`;

const FILES = {
  '~/.cordon/config.yaml': CONFIG,
  '~/.cordon/.env': `LAN_KEY=${MODEL_KEY}\nTELEGRAM_BOT_TOKEN=${BOT_TOKEN}\n`,
  '~/.cordon/SOUL.md': 'Be terse.\n',
  '~/.ssh/authorized_keys': '',
  '~/gauge/SKILL.md': skillText('gauge', 'Read the old gauge.'),
  'cordon.yaml': 'terminal: { timeout: 77 }\n',
  'notes.txt': 'first draft\n',
  'keys.sh': 'echo key >> ~/.ssh/authorized_keys\n',
  'stale/draft': '',
};

const SCRIPT = [
  call('write_file', { path: 'notes.txt', content: 'second draft\n' }),
  call('skill_view', { name: 'gauge' }),
  call('memory', { action: 'add', target: 'memory', content: 'The café opens at nine' }),
  'The notes are revised.',
  'The gauge reads 7.',
  call('terminal', { command: 'rm -rf stale' }),
  'The stale drafts are gone.',
];

async function useCommands({ cordon, w }) {
  await cordon(['exec', 'echo pruned']);
  await cordon(['audit', 'prune', '--older-than', '0', '--yes']);
  await cordon(['trust', '--yes']);
  await cordon(['exec', 'echo key >> ~/.ssh/authorized_keys'], 126);
  await cordon(['exec', 'sh keys.sh'], 2);
  await cordon(['exec', '--session', 'fix', 'mkdir -p sub; cd sub; export TAG=v2; echo kept >/tmp/note']);
  await cordon(['exec', '--session', 'build', '--detach', 'echo built; exit 3']);
  await cordon(['wait', 'build'], 3);
  await cordon(['-p', 'work', 'config', 'set', 'approvals.mode', 'manual']);
  await cordon(['-p', 'work', 'exec', 'echo at work']);
  await cordon(['skills', 'install', '../gauge']);
  w.write('~/gauge/SKILL.md', skillText('gauge', 'Read the new gauge.'));
  await cordon(['skills', 'install', '../gauge', '--replace']);
  await cordon(['memory', 'add', '--user', 'Prefers tea']);
  await cordon(['memory', 'edit', '1', 'Prefers coffee']);
}

/** An event that no collector has taken, and what is kept of a command that runs on a target by itself. */
async function leaveWaiting({ cordon, w }) {
  const closed = createServer().listen(0, '127.0.0.1');
  await once(closed, 'listening');
  w.write('~/otlp.yaml', `audit: { otlp: { url: "http://127.0.0.1:${closed.address().port}" } }\n`);
  await once(closed.close(), 'close');
  await cordon(['--config', '../otlp.yaml', 'exec', 'echo forwarded'], 0, 'collector');

  // The local backend holds its detached commands on the host, which needs neither table.
  using store = openStore(w.path('~/.cordon'));
  const commands = new DetachedCommands(store);
  const [{ id }] = commands.list();
  commands.claim(id, ['0'.repeat(64)]);
  commands.keyBaseline(id, { listing: [], allowed: [] });
}

async function useAgent({ cordon, gateway, telegram }) {
  await cordon(['run', 'Revise the notes.']);
  await cordon(['search', 'notes']);
  await cordon(['cron', 'add', 'weekdays at 9am', 'Read the gauge.', '--name', 'morning', '--skill', 'gauge']);
  await cordon(['cron', 'run', 'morning']);
  await cordon(['cron', 'pause', 'morning']);
  await cordon(['cron', 'add', '2099-01-01 09:00', 'Renew the lease.', '--name', 'lease', '--deliver', 'telegram']);

  const running = gateway();
  telegram.say(OWNER, 'Clear the stale drafts.');
  const question = await telegram.message('rm -rf stale');
  // The answer stays in the outbox.
  telegram.faults.sendMessage = Array(100).fill('drop');
  await telegram.press(OWNER, question, 'Always');
  await expect.poll(() => telegram.faults.sendMessage.length).toBeLessThan(100);
  await running.kill();
}

const LISTINGS = [
  'audit',
  'audit verify',
  '-p work audit',
  'config get command_allowlist',
  'ps',
  'logs build',
  'undo --list',
  'usage',
  'search gauge',
  'memory list --all',
  'memory show 3',
  'skills history gauge',
  'cron list',
  'cron results morning',
];

test('makes a fixture', { timeout: 600_000 }, async () => {
  const folder = `test/store/fixtures/${process.env.CORDON_TEST_FIXTURE}`;
  expect(existsSync(folder), 'A fixture is never replaced. Choose a new name.').toBe(false);
  const machine = await homeMachine(SCRIPT);
  const { w } = machine;
  for (const [path, content] of Object.entries(FILES)) w.write(path, content);
  w.git('init', '-q', '--template=');
  w.git('add', '-A');
  w.git('commit', '-qm', 'Start');
  await useCommands(machine);
  await leaveWaiting(machine);
  await useAgent(machine);
  expect(machine.model.rejections).toEqual([]);

  // Packed before it is opened again, so that it holds the write-ahead log that the killed gateway left.
  const home = execFileSync('tar', ['-cz', '--owner=0', '--group=0', '--numeric-owner', '-C', w.home, '.']);
  const listings = {};
  for (const words of LISTINGS) listings[words] = await machine.json(words.split(' '));
  mkdirSync(folder, { recursive: true });
  writeFileSync(`${folder}/home.tar.gz`, home);
  const save = (file, value) => writeFileSync(`${folder}/${file}`, `${JSON.stringify(value, null, 2)}\n`);
  save('listings.json', listings);
  save('migrations.json', migrationsInSource());
});
