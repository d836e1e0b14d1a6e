import { expect, test } from 'vitest';
import { queryAudit } from '../../../../src/audit/query.ts';
import { csvOf } from '../../../../src/frontends/cli/audit/csv.ts';
import { htmlOf } from '../../../../src/frontends/cli/audit/html.ts';
import { overviewOf } from '../../../../src/frontends/cli/audit/overview.ts';
import { tableOf } from '../../../../src/frontends/cli/audit/table.ts';
import { denied, intent, outcome, stoppedWrite, UNENFORCED } from '../../../audit/samples.ts';
import { at, audit } from '../../../audit/support.ts';

const render = (format, store, filter = {}) => [...format(queryAudit(store, filter), '')].join('');

test('the table shows when, where, which command, which path and which rule', () => {
  const { store, log } = audit();
  at('2025-03-31T14:00:00', () => {
    log.begin(...denied('/home/u/.ssh/id'));
    log.begin(intent({ backend: 'docker', command: './setup' }), stoppedWrite('/home/u/app/.env'));
    log.begin(intent({ tool: 'patch', command: null, writes: ['/a'] }), outcome({ exitCode: null }));
    log.begin(intent({ enforced: UNENFORCED, cwd: '/home/u2', approvedBy: 'model' }));
  });
  expect(render(tableOf, store).split('\n').slice(0, 10)).toEqual([
    'ID  WHEN                 WHERE           RESULT               COMMAND',
    '1   2025-03-31 14:00:00  local ~/app     blocked by policy    echo key >> /home/u/.ssh/id',
    '    └ blocked write /home/u/.ssh/id  rule protected-path: It holds keys.',
    '2   2025-03-31 14:00:00  docker ~/app    blocked by os        ./setup',
    '    └ blocked write /home/u/app/.env (inferred)  rule env-file: It holds secrets.',
    '3   2025-03-31 14:00:00  local ~/app     done                 patch /a',
    '4   2025-03-31 14:00:00  local /home/u2  unknown, unenforced  npm test',
    '    └ approved by model',
    '',
    '2 commands ran: 1 unenforced, 2 untraced.',
  ]);
});

test('a protected path that is also outside the safe roots is listed once', () => {
  const { store, log } = audit();
  const [blocked, ending] = denied('/home/u/.ssh/id');
  blocked.verdict.reasons.push({ rule: 'write-outside', decision: 'ask', why: 'Outside.', path: '/home/u/.ssh/id' });
  log.begin(blocked, ending);
  expect(render(tableOf, store).match(/blocked write.*/g)).toEqual([expect.stringContaining('protected-path')]);
});

test('the table keeps the end of a long command, and says what it left out', () => {
  const { store, log } = audit();
  log.begin(intent({ command: `ls${' '.repeat(5000)};reboot` }));
  expect(render(tableOf, store)).toMatch(/ls +\[4,609 more characters: see --json\] +;reboot\n/);
});

test.each([tableOf, htmlOf])('an empty %o still says what it could not have seen', (format) => {
  const { store, log } = audit();
  log.begin(intent({ enforced: UNENFORCED }), outcome());
  const text = render(format, store, { blocked: true });
  expect(text).toContain('No entries match.');
  expect(text).toContain('1 command ran: 1 unenforced, 1 untraced.');
});

test.each([tableOf, csvOf, htmlOf])('no field steers a terminal or a page through %o', (format) => {
  const { store, log } = audit();
  const text = '\x1b[2J\u202e\x9b"\'><img src=x>';
  log.begin(...denied(`/${text}`, { command: text, backend: text, session: text, target: text, cwd: text }));
  log.begin(intent(), { ...stoppedWrite(text), warnings: [{ path: text, why: text }] });
  const output = render(format, store);
  expect(output).toContain('\\e[2J\\u{202e}\\u{9b}');
  for (const raw of ['\x1b', '\u202e', '\x9b', ...(format === htmlOf ? ['<img', `"'`] : [])]) {
    expect(output).not.toContain(raw);
  }
});

test.each([
  ['=1+1', "'=1+1"],
  ['+1', "'+1"],
  ['-1', "'-1"],
  [' @SUM(A1)', " '@SUM(A1)"],
  ['\t=1', '"\t\'=1"'],
  ['\r=1', '\\r=1'],
  ['a;=1\n=2', '"a;\'=1\n\'=2"'],
  ['echo "a,b" -n; x=1', '"echo ""a,b"" -n; x=1"'],
])('the command %j is the cell %j', (command, cell) => {
  const { store, log } = audit();
  log.begin(intent({ command }));
  expect(render(csvOf, store)).toContain(`,terminal,${cell},allow,unknown,`);
});

test('the overview groups blocked writes by path, and fits any span into its bars', () => {
  const { log, entries } = audit();
  at('2025-01-01T00:00Z', () => log.begin(...denied('/b')));
  at('2025-01-01T05:00Z', () => log.begin(...denied('/a')));
  at('2025-01-03T00:00Z', () => log.begin(...denied('/read', { writes: [], reads: ['/read'] })));
  at('2025-01-03T01:00Z', () => log.begin(intent({ writes: ['/fine'] }), outcome()));
  at('2025-01-30T00:00Z', () => log.begin(intent(), stoppedWrite('/a')));
  const { paths, bars, stepMs } = overviewOf(entries());

  expect(paths).toMatchObject([
    { path: '/a', count: 2, inferred: 1, rules: new Set(['protected-path', 'env-file']) },
    { path: '/b', count: 1, inferred: 0 },
  ]);
  expect([stepMs, bars.length]).toEqual([86_400_000, 30]);
  expect(bars.slice(0, 3).map((bar) => `${bar.blocked}/${bar.entries}`)).toEqual(['2/2', '0/0', '1/2']);
});
