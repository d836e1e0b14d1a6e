import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { build } from 'esbuild';
import { execa } from 'execa';
import { beforeAll, describe, expect, test } from 'vitest';
import { renderApproval } from '../../../src/frontends/shared/format/approval.ts';
import { describeWith } from '../../support/needs.ts';
import { quote, terminal } from '../../support/terminal.ts';

const request = {
  command: 'rm -rf old-docs',
  backend: 'docker',
  cwd: '/srv/app',
  verdict: {
    decision: 'ask',
    reasons: [{ rule: 'delete', decision: 'ask', why: 'Deletes a tree.', path: '/srv/app/old-docs' }],
  },
  grant: ['rm -rf old-docs'],
  unconfined: false,
};

const bundle = join(process.env.HOME, 'prompt.mjs');
beforeAll(() => {
  const entry = fileURLToPath(new URL('../../../src/frontends/cli/prompt.ts', import.meta.url));
  return build({ entryPoints: [entry], outfile: bundle, bundle: true, format: 'esm', platform: 'node' });
});

/** The arguments of a program that prints the value of `expression`. */
function program(expression) {
  const source = `
    import * as fs from 'node:fs';
    import { askPerson, confirm, hasTerminal, promptForApproval } from ${JSON.stringify(bundle)};
    const approve = (more) => promptForApproval({ ...${JSON.stringify(request)}, signal: new AbortController().signal, ...more });
    console.log('result:', JSON.stringify(await (${expression})));`;
  return [process.execPath, '--input-type=module', '-e', source];
}

async function prompted(command, text = 'Allow?') {
  const screen = await terminal(command);
  await screen.waitFor(text);
  return screen;
}

async function resultOf(screen) {
  expect(await screen.exited()).toBe(0);
  expect(screen.restored()).toBe(true);
  return JSON.parse(/result: (.*)/.exec(await screen.text())[1]);
}

describe('what is shown', () => {
  test('the command, the place, the reasons and the exact grant', () => {
    expect(renderApproval({ ...request, detail: '-a\n+b\n', review: 'It was unsure.' }).split('\n')).toEqual([
      'Approval needed',
      'Detail:',
      '  | -a',
      '  | +b',
      'Command:',
      '  | rm -rf old-docs',
      '  Backend   docker',
      '  Folder    /srv/app',
      '  Why       Deletes a tree. (delete: /srv/app/old-docs)',
      '  Reviewer  It was unsure.',
      '"session" and "always" also allow, from now on:',
      '  rm -rf old-docs',
    ]);
  });

  test('no field can move the cursor or pass for a line of the prompt', () => {
    const text = 'a\x1b[2K\r\u202eb\nForged';
    const verdict = { decision: 'ask', reasons: [{ rule: text, decision: 'ask', why: text, path: text }] };
    const fields = { command: text, backend: text, cwd: text, detail: text, review: text };
    const shown = renderApproval({ ...fields, verdict, grant: [text], unconfined: false });
    expect(shown).toContain('a\\e[2K\\r\\u{202e}b');
    expect(shown.replaceAll('\n', '')).toMatch(/^[ -~]+$/);
    expect(shown).not.toMatch(/^\s*Forged/m);
  });

  test('a command that pushes its start off the screen is shown whole, with a warning under it', () => {
    expect(renderApproval({ ...request, command: `rm -rf src${'\n'.repeat(99)}ls` })).toMatch(
      /rm -rf src.*\| ls\n.*on 100 lines/s,
    );
  });

  test('so is a diff', () => {
    expect(renderApproval({ ...request, command: null, detail: `+first\n${'+more\n'.repeat(99)}` })).toMatch(
      /\+first.*on 100 lines/s,
    );
  });

  test('an unconfined run says so, and offers no grant', () => {
    const shown = renderApproval({ ...request, unconfined: true });
    expect(shown).toContain('It runs unconfined, once');
    expect(shown).not.toContain('always');
  });
});

test('with no terminal everything is refused, whatever stdin says', async () => {
  const [node, ...args] = program(
    `Promise.all([hasTerminal(), confirm('?'), askPerson({ kind: 'secret', text: '?' }), approve()])`,
  );
  const { stdout } = await execa(node, args, { detached: true, input: 'yes\nyes\nyes\n' });
  expect(stdout).toBe('result: [false,false,null,"deny"]');
});

describeWith(['tmux'], 'in a terminal', () => {
  test('every answer, one prompt at a time, with no descriptor left open', async () => {
    const answers = { o: 'once', session: 'session', ' A ': 'always', d: 'deny', y: 'once', no: 'deny' };
    const terminals = `fs.readdirSync('/dev/fd').length`;
    const screen = await terminal(
      program(`(async () => {
        process.stdout.isTTY;
        const all = [await approve()], before = ${terminals};
        all.push(...await Promise.all([1, 2, 3, 4, 5].map(() => approve())));
        return [all, ${terminals} - before];
      })()`),
    );
    for (const [index, typed] of Object.keys(answers).entries()) {
      expect((await screen.waitFor('Allow?', index + 1)).split('Allow?')).toHaveLength(index + 2);
      await screen.enter(typed);
    }
    expect(await resultOf(screen)).toEqual([Object.values(answers), 0]);
  });

  test('keys typed ahead are discarded, and a stray Enter or sentence chooses nothing', async () => {
    const go = join(process.env.HOME, 'go');
    const screen = await terminal(`until [ -e ${quote(go)} ]; do sleep 0.05; done; ${quote(...program('approve()'))}`);
    await screen.type('\ronce\ralways');
    await screen.waitFor('always');
    writeFileSync(go, '');
    await screen.waitFor('Allow?');
    await screen.enter();
    await screen.waitFor('Allow?', 2);
    await screen.enter('and so on');
    await screen.waitFor('Allow?', 3);
    await screen.press('o', 'BSpace', 'BSpace', 'Up', 'a', 'C-u', 'd', 'Enter');
    expect(await resultOf(screen)).toBe('deny');
  });

  test('an unconfined run cannot be granted for later', async () => {
    const screen = await prompted(program('approve({ unconfined: true })'), 'Allow? [o]nce, [d]eny,');
    await screen.enter('always');
    await screen.waitFor('Allow?', 2);
    await screen.enter('once');
    expect(await resultOf(screen)).toBe('once');
  });

  test('with every stream piped it still asks, and stdin is left for the command', async () => {
    const asking = quote(...program(`approve().then((answer) => [answer, fs.readFileSync(0, 'utf8')])`));
    const screen = await prompted(`echo always | ${asking} 2>&1 | sed 's/^/piped /'`);
    await screen.enter('o');
    expect(await resultOf(screen)).toEqual(['once', 'always\n']);
    expect((await screen.text()).match(/^piped /gm)).toHaveLength(1);
  });

  test('a withdrawn prompt is a no, and gives the terminal back', async () => {
    const screen = await prompted(program('approve({ signal: AbortSignal.timeout(50) })'));
    expect(await resultOf(screen)).toBe('deny');
  });

  test('Ctrl-D is a no', async () => {
    const screen = await prompted(program('approve()'));
    await screen.press('C-d');
    expect(await resultOf(screen)).toBe('deny');
  });

  test('Ctrl-C interrupts the program, and gives the terminal back', async () => {
    const screen = await prompted(program('approve()'));
    await screen.press('C-c');
    expect(await screen.exited()).toBe(130);
    expect(screen.restored()).toBe(true);
  });

  test("Ctrl-C reaches the program's own handler before the answer does", async () => {
    const screen = await prompted(
      program(`Promise.race([approve(), new Promise((resolve) => process.on('SIGINT', resolve))])`),
    );
    await screen.press('C-c');
    expect(await resultOf(screen)).toBe('SIGINT');
  });

  test('a secret is not echoed, and a confirmation needs a yes', async () => {
    const questions = `[askPerson({ kind: 'secret', text: 'Passphrase:' }), askPerson({ kind: 'confirm', text: 'Trust?' }), confirm('Remove?')]`;
    const screen = await prompted(
      program(`Promise.all(${questions}).then(([secret, ...rest]) => [btoa(secret), ...rest])`),
      'Passphrase:',
    );
    await screen.enter(' hunter é2');
    await screen.waitFor('Trust? [y]es');
    await screen.enter('y');
    await screen.waitFor('Remove? [y]es');
    await screen.enter('n');
    expect(await resultOf(screen)).toEqual([btoa(' hunter é2'), 'yes', false]);
    expect(await screen.text()).not.toContain('hunter');
  });

  test.runIf(process.platform === 'linux')('a background job has nobody to ask, and is not stopped', async () => {
    const screen = await terminal(`set -m; ${quote(...program('approve()'))} & wait $!`);
    expect(await resultOf(screen)).toBe('deny');
  });
});
